"""ResNet-50, MobileNetV2, ViT-B/16 and BERT-base in PyTorch, with seeded random weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

WIDTH, HEADS, LAYERS = 768, 12, 12
IMAGE, TOKENS, VOCABULARY = 224, 128, 30522


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.shortcut(x) + self.branch(x)


def unit(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=1.0))


def classifier(layers: list[nn.Module], width: int) -> nn.Module:
    """Gives each batch norm the statistics of a batch, as training would, and folds it into its convolution."""
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))
    with torch.no_grad():
        model(torch.randn(2, 3, IMAGE, IMAGE))
    for module in list(model.eval().modules()):
        if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d):
            module[0], module[1] = nn.utils.fuse_conv_bn_eval(module[0], module[1]), nn.Identity()
    return model


def resnet50() -> nn.Module:
    layers, width = [unit(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            inner, stride = 64 << stage, 2 if stage and not block else 1
            branch = nn.Sequential(
                unit(width, inner, 1),
                nn.ReLU(True),
                unit(inner, inner, 3, stride),
                nn.ReLU(True),
                unit(inner, 4 * inner, 1),
            )
            branch[-1][-1].weight.data.fill_(0.2)  # A random network with full-sized branches is chaotic.
            layers += [Residual(branch, None if block else unit(width, 4 * inner, 1, stride)), nn.ReLU(True)]
            width = 4 * inner
    return classifier(layers, width)


def mobilenet_v2() -> nn.Module:
    layers, width = [unit(3, 32, 3, 2), nn.ReLU6(True)], 32
    for outputs, blocks, first_stride in [
        (16, 1, 1),
        (24, 2, 2),
        (32, 3, 2),
        (64, 4, 2),
        (96, 3, 1),
        (160, 3, 2),
        (320, 1, 1),
    ]:
        for block in range(blocks):
            inner, stride = width * (1 if outputs == 16 else 6), 1 if block else first_stride
            expand = [unit(width, inner, 1), nn.ReLU6(True)] if inner > width else []
            branch = nn.Sequential(
                *expand, unit(inner, inner, 3, stride, inner), nn.ReLU6(True), unit(inner, outputs, 1)
            )
            for activated in branch[:-1:2]:
                activated[-1].bias.data.fill_(1.0)  # Likewise when half of every layer is cut off.
            layers.append(Residual(branch) if block else branch)
            width = outputs
    return classifier([*layers, unit(width, 1280, 1), nn.ReLU6(True)], 1280)


class Layer(nn.Module):
    def __init__(self, norm_first: bool) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def attend(self, x: Tensor, mask: Tensor | None) -> Any:
        q, k, v = (p(x).view(x.shape[0], -1, HEADS, WIDTH // HEADS).transpose(1, 2) for p in (self.q, self.k, self.v))
        return self.out(nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).reshape(x.shape))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Any:
        if self.norm_first:
            x = x + self.attend(self.first(x), mask)
            return x + self.mlp(self.second(x))
        x = self.first(x + self.attend(x, mask))
        return self.second(x + self.mlp(x))


class ViT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, 16, 16)
        self.first = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.randn(1, (IMAGE // 16) ** 2 + 1, WIDTH))
        self.layers = nn.Sequential(*(Layer(norm_first=True) for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, 1000)

    def forward(self, image: Tensor) -> Any:
        x = torch.cat([self.first.expand(image.shape[0], -1, -1), self.patches(image).flatten(2).transpose(1, 2)], 1)
        return self.head(self.layers(x + self.positions)[:, 0])


class Bert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.norm = nn.Embedding(VOCABULARY, WIDTH), nn.LayerNorm(WIDTH)
        self.positions = nn.Parameter(torch.randn(1, TOKENS, WIDTH))
        self.layers = nn.ModuleList(Layer(norm_first=False) for _ in range(LAYERS))

    def forward(self, ids: Tensor, present: Tensor) -> Any:
        x = self.norm(self.words(ids) + self.positions)
        mask = (1 - present[:, None, None, :].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": resnet50,
    "mobilenet_v2": mobilenet_v2,
    "vit": ViT,
    "bert": Bert,
}


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    model: nn.Module = NETWORKS[name]().eval().requires_grad_(False)
    for parameter in model.parameters():
        if parameter.ndim == 1:  # Exporters merge equal vectors, and drop zero biases.
            parameter.add_(0.01 * torch.randn_like(parameter))
    return model


def inputs(name: str, batch: int, dtype: torch.dtype) -> dict[str, Tensor]:
    if name != "bert":
        return {"image": torch.randn(batch, 3, IMAGE, IMAGE).to(dtype)}
    lengths = torch.randint(TOKENS // 2, TOKENS + 1, (batch, 1))
    return {"ids": torch.randint(VOCABULARY, (batch, TOKENS)), "present": (torch.arange(TOKENS) < lengths).long()}
