"""Single operators at real models' sizes, as PyTorch modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torchvision  # noqa: F401 (it registers torch.ops.torchvision)
from torch import Tensor, nn
from torch.nn import functional


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


class First(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        return self.module(x)[0]


class SqueezeAndExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(width, 24, 1), nn.SiLU(), nn.Conv2d(24, width, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Any:
        return x * self.gate(x.mean((2, 3), keepdim=True))


class IntegerSums(torch.autograd.Function):
    """Is exported as ConvInteger and its bias. PyTorch has no such convolution on a GPU, so it uses floats."""

    @staticmethod
    def forward(_: Any, x: Tensor, weights: Tensor, bias: Tensor, scale: Tensor, scaled: Tensor) -> Any:
        return functional.conv2d(x.to(scale.dtype), scaled, (bias * scale).flatten(), padding=1)

    @staticmethod
    def symbolic(graph: Any, x: Any, weights: Any, bias: Any, scale: Any, _: Any) -> Any:
        sums = graph.op("Add", graph.op("ConvInteger", x, weights, pads_i=[1] * 4), bias)
        scaled = graph.op("Mul", graph.op("Cast", sums, to_i=1), graph.op("Cast", scale, to_i=1))
        return graph.op("Cast", scaled, to_i=10)


class IntegerConvolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Buffer(torch.randint(-127, 128, (width, width, 3, 3), dtype=torch.int8))
        self.bias = nn.Buffer(torch.randint(-2000, 2000, (width, 1, 1), dtype=torch.int32))
        self.scale = nn.Buffer(torch.tensor(2.0**-12))
        self.scaled = nn.Buffer(self.weights * self.scale)

    def forward(self, x: Tensor) -> Any:
        return IntegerSums.apply(x, self.weights, self.bias, self.scale, self.scaled)


def spectrogram(x: Tensor) -> Any:
    window = torch.hann_window(1024, device=x.device)
    return torch.stft(x.float(), 1024, 256, window=window, center=False, return_complex=False)


def suppress(corners: Tensor, scores: Tensor) -> Any:
    corners = corners.float().abs()
    boxes = torch.cat([300 * corners[:, :2], 300 * corners[:, :2] + 80 * corners[:, 2:]], 1)
    return torch.ops.torchvision.nms(boxes, scores.float(), 0.5)


Case = tuple[nn.Module, list[Tensor]]


def case(module: Any, *inputs: Any) -> Case:
    """An input is a tensor, or the shape of a random one."""
    given = [x if isinstance(x, Tensor) else torch.randn(x) for x in inputs]
    return (module if isinstance(module, nn.Module) else Function(module)).eval().requires_grad_(False), given


def attention(size: int, heads: int, tokens: int) -> Case:
    return case(functional.scaled_dot_product_attention, *[(1, heads, tokens, size)] * 3)


OPERATORS: dict[str, Callable[[], Case]] = {
    "group_norm": lambda: case(nn.GroupNorm(32, 128), (1, 128, 512, 512)),
    "instance_norm": lambda: case(nn.InstanceNorm2d(32, affine=True), (1, 32, 720, 1280)),
    "global_mean": lambda: case(lambda x: (x + 1).mean().reshape(1), (1, 64, 512, 512)),
    "long_softmax": lambda: case(nn.Softmax(-1), (4, 1 << 20)),
    "lstm": lambda: case(First(nn.LSTM(512, 256, bidirectional=True)), (200, 8, 512)),
    "gru": lambda: case(First(nn.GRU(128, 128)), (1000, 1, 128)),
    "depthwise_3": lambda: case(nn.Conv2d(144, 144, 3, padding=1, groups=144), (8, 144, 56, 56)),
    "depthwise_7": lambda: case(nn.Conv2d(96, 96, 7, padding=3, groups=96), (8, 96, 56, 56)),
    "squeeze_excite": lambda: case(SqueezeAndExcite(240), (8, 240, 28, 28)),
    "concatenation": lambda: case(lambda *parts: torch.cat(parts, 1).relu(), *[(8, 32, 56, 56)] * 8),
    "integer_conv": lambda: case(IntegerConvolution(128), torch.randint(256, (8, 128, 56, 56), dtype=torch.uint8)),
    "stft": lambda: case(spectrogram, (8, 160000)),
    "top_k": lambda: case(lambda x: x.topk(50)[0], (8, 151936)),
    "suppression": lambda: case(suppress, (4000, 4), torch.randperm(4000)),
    "grouped": lambda: case(nn.Conv2d(512, 512, 3, padding=1, groups=32), (8, 512, 28, 28)),
    "transposed": lambda: case(nn.ConvTranspose2d(256, 128, 4, 2, 1), (1, 256, 128, 128)),
    "convolution_3d": lambda: case(nn.Conv3d(64, 64, 3, padding=1), (1, 64, 16, 56, 56)),
    "resize": lambda: case(nn.Upsample(scale_factor=2, mode="bilinear"), (1, 256, 128, 128)),
    "grid_sample": lambda: case(
        lambda x, grid: functional.grid_sample(x.float(), grid.float(), align_corners=False),
        (1, 64, 256, 256),
        torch.cartesian_prod(*[torch.linspace(-0.9, 0.9, 256)] * 2).flip(1).reshape(1, 256, 256, 2),
    ),
    "scatter_add": lambda: case(
        lambda x, rows: x.new_zeros(10000, 64).scatter_add(0, rows[:, None].expand(-1, 64), x),
        (100000, 64),
        torch.randint(10000, (100000,)),
    ),
    "cumsum": lambda: case(lambda x: x.cumsum(1), (32, 32000)),
    "attention_40": lambda: attention(40, 8, 4096),
    "attention_256": lambda: attention(256, 8, 2048),
    "attention_512": lambda: attention(512, 1, 4096),
}


def build(name: str) -> Case:
    torch.manual_seed(0)
    return OPERATORS[name]()
