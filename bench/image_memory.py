"""Measures the images of ResNet-50 and MobileNetV2 over random input sizes, beside an LRU cache on the same trace.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/image_memory.py
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnx.parser

import ort_cl


class Network:
    """Writes a network with random weights. Thinning it divides every tensor alike, and changes no lifetime."""

    def __init__(self, thinning: int) -> None:
        self.model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 17]> g (float[1,3,height,width] image) => (float[1,?,1,1] features) {}'
        )
        self._channels, self._thinning, self._rng = {"image": 3}, thinning, np.random.default_rng(0)

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"v{len(self.model.graph.node)}"
        self.model.graph.node.append(onnx.helper.make_node(op, inputs, [output], **attributes))
        self._channels[output] = self._channels[inputs[0]]
        return output

    def conv(self, x: str, channels: int, size: int = 1, stride: int = 1, depthwise: bool = False) -> str:
        channels, name = channels // self._thinning, f"w{len(self.model.graph.node)}"
        shape = (channels, 1 if depthwise else self._channels[x], size, size)
        weight = self._rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
        y = self.node("Conv", x, name, strides=[stride] * 2, pads=[size // 2] * 4, group=channels if depthwise else 1)
        self._channels[y] = channels
        return y

    def unit(self, *args: Any, **keywords: Any) -> str:
        return self.node("Relu", self.conv(*args, **keywords))


def resnet50(thinning: int = 1) -> onnx.ModelProto:
    net = Network(thinning)
    x = net.node("MaxPool", net.unit("image", 64, 7, 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for channels, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            stride = 1 if block else first_stride
            y = net.conv(net.unit(net.unit(x, channels), channels, 3, stride), 4 * channels)
            x = net.node("Relu", net.node("Add", y, x if block else net.conv(x, 4 * channels, 1, stride)))
    net.node("GlobalAveragePool", x, output="features")
    return net.model


def mobilenet_v2(thinning: int = 1) -> onnx.ModelProto:
    net = Network(thinning)
    x, width = net.conv(net.unit(net.unit("image", 32, 3, 2), 32, 3, depthwise=True), 16), 16
    for channels, blocks, stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]:
        for block in range(blocks):
            y = net.unit(net.unit(x, 6 * width), 6 * width, 3, 1 if block else stride, depthwise=True)
            y, width = net.conv(y, channels), channels
            x = net.node("Add", x, y) if block else y
    net.node("GlobalAveragePool", net.unit(x, 1280), output="features")
    return net.model


@dataclass
class LRUCache:
    """Keeps the images that were freed last, and reuses one only for a tensor of the same shape."""

    capacity: int
    free: list[tuple[Any, int]] = field(default_factory=list)
    held: int = 0
    peak: int = 0
    created: int = 0

    def take(self, image: tuple[Any, int]) -> None:
        if image in self.free:
            self.free.remove(image)
        else:
            self.held, self.created = self.held + image[1], self.created + 1
            self.peak = max(self.peak, self.held)

    def give(self, image: tuple[Any, int]) -> None:
        self.free.append(image)
        if len(self.free) > self.capacity:
            self.held -= self.free.pop(0)[1]


def replay(kernels: list[Any], *caches: LRUCache) -> None:
    """Takes each activation's image for its first launch, and gives it back after its last."""
    uses = [
        {t["image"]: (t["shape"], t["bytes"]) for t in kernel["tensors"] if "image" in t and t["home"] == "scratch"}
        for kernel in kernels
    ]
    last = {number: step for step, images in enumerate(uses) for number in images}
    first = {number: step for step, images in reversed(list(enumerate(uses))) for number in images}
    for cache in caches:
        for step, images in enumerate(uses):
            for number in (number for number in images if first[number] == step):
                cache.take(images[number])
            for number in (number for number in images if last[number] == step):
                cache.give(images[number])


def runs(model: onnx.ModelProto, sizes: list[tuple[int, int]], **options: str) -> Iterator[dict[str, Any]]:
    """Yields the stats after each run of one session."""
    settings = {"storage": "image", "profile": "1", **options}
    session = ort_cl.InferenceSession(model.SerializeToString(), provider_options=[settings])
    for size in sizes:
        session.run(None, {"image": np.ones((1, 3, *size), np.float32)})
        yield session.stats()


def random_sizes(count: int, low: int, high: int) -> list[tuple[int, int]]:
    return [(rows, columns) for rows, columns in np.random.default_rng(0).integers(low, high + 1, (count, 2)).tolist()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs=2, default=[128, 256], metavar=("LOW", "HIGH"))
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    for network in resnet50, mobilenet_v2:
        live, *caches = (LRUCache(capacity) for capacity in (0, 8, 64))
        history = []
        for stats in runs(network(), random_sizes(args.runs, *args.sizes)):
            replay(stats["kernels"], live, *caches)
            history.append((stats["image_bytes"], stats["allocations"]))
        held, made = zip(*history, strict=True)
        print(f"{network.__name__} on {stats['device']}: at most {live.peak / 1e6:.1f} MB are live")
        print(f"  planned: {held[-1] / 1e6:.1f} MB from run {held.index(held[-1]) + 1} on;", end=" ")
        print(f"{made[-1] - made[0]} buffers and images made after the first run")
        for cache in caches:
            print(f"  LRU of {cache.capacity}: {cache.peak / 1e6:.1f} MB; {cache.created} images made", flush=True)


if __name__ == "__main__":
    main()
