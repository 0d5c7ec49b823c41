"""Fourteen models of kinds that the kernels weren't tuned on, with seeded random weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Entry(NamedTuple):
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    # The best of PyTorch 2.11's CUDA graph and torch.compile on an H100 80GB, in milliseconds.
    recorded: float
    vocabulary: int = 0


class Output(nn.Module):
    """Picks one of a model's outputs."""

    def __init__(self, model: nn.Module, key: str | int) -> None:
        super().__init__()
        self.model, self.key = model, key

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[self.key]


def from_timm(name: str) -> Callable[[], nn.Module]:
    def make() -> Any:
        import timm

        return timm.create_model(name)

    return make


def from_transformers(name: str, config: str, **sizes: int) -> Any:
    import transformers

    return getattr(transformers, name)(getattr(transformers, config)(**sizes))


def deeplab() -> nn.Module:
    from torchvision.models.segmentation import deeplabv3_resnet50

    return Output(deeplabv3_resnet50(weights=None, weights_backbone=None), "out")


def whisper_encoder() -> nn.Module:
    sizes = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072}
    return Output(from_transformers("WhisperModel", "WhisperConfig", decoder_layers=0, **sizes).encoder, 0)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(self.block, (3, *widths[:-1]), widths))
        pairs = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairs)
        self.join = nn.ModuleList(self.block(wide, narrow) for wide, narrow in pairs)
        self.head = nn.Conv2d(widths[0], 3, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        layers = []
        for width in (inputs, outputs):
            layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Any:
        skipped = []
        for block in self.down[:-1]:
            skipped.append(block(x))
            x = nn.functional.max_pool2d(skipped[-1], 2)
        x = self.down[-1](x)
        for up, join in zip(self.up, self.join, strict=True):
            x = join(torch.cat([skipped.pop(), up(x)], 1))
        return self.head(x)


def upscaler() -> nn.Module:
    layers = []
    for width in [3] + [64] * 16:
        layers += [nn.Conv2d(width, 64, 3, padding=1), nn.PReLU(64)]
    return nn.Sequential(*layers, nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4))


IMAGES = (8, 3, 224, 224)
ZOO = {
    "convnext": Entry(from_timm("convnext_tiny"), IMAGES, 0.89),
    "efficientnet": Entry(from_timm("efficientnet_b0"), IMAGES, 0.74),
    "mobilenet_v3": Entry(from_timm("mobilenetv3_large_100"), IMAGES, 0.45),
    "densenet": Entry(from_timm("densenet121"), IMAGES, 1.33),
    "swin": Entry(from_timm("swin_tiny_patch4_window7_224"), IMAGES, 1.01),
    "dinov2": Entry(from_timm("vit_small_patch14_dinov2"), (8, 3, 518, 518), 2.73),
    "deeplab": Entry(deeplab, (1, 3, 520, 520), 1.53),
    "segformer": Entry(
        lambda: Output(from_transformers("SegformerForSemanticSegmentation", "SegformerConfig", num_labels=150), 0),
        (1, 3, 512, 512),
        0.65,
    ),
    "unet": Entry(UNet, (1, 3, 512, 512), 1.39),
    "upscaler": Entry(upscaler, (1, 3, 540, 960), 2.71),
    "whisper": Entry(whisper_encoder, (1, 80, 3000), 1.56),
    "wav2vec2": Entry(lambda: Output(from_transformers("Wav2Vec2Model", "Wav2Vec2Config"), 0), (1, 160000), 13.64),
    "t5": Entry(lambda: Output(from_transformers("T5EncoderModel", "T5Config"), 0), (8, 256), 0.73, 32128),
    "lstm": Entry(lambda: Output(nn.LSTM(80, 256, 2, bidirectional=True), 0), (200, 1, 80), 1.94),
}


def build(name: str) -> tuple[nn.Module, list[Tensor]]:
    torch.manual_seed(0)
    entry = ZOO[name]
    model = entry.make().eval().requires_grad_(False)
    # Exporters merge equal vectors, and drop zero biases. But variances stay 1: the exporter folds them in fp16, where
    # roots near 1 round one way, and over fifty layers that changes the result by 5%.
    for key, vector in model.state_dict().items():
        if vector.ndim == 1 and vector.is_floating_point() and not key.endswith("running_var"):
            vector.add_(0.01 * torch.randn_like(vector))
    return model, [torch.randint(entry.vocabulary, entry.shape) if entry.vocabulary else torch.randn(entry.shape)]
