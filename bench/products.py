"""Times one square product with constant weights, in 16 and in 8 bits, and checks it against NumPy."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ort_cl
from measuring import bound_run, median_time, relative_error

CHECKED_ROWS = 64  # spread over the result: NumPy takes seconds for all of them


class Product(NamedTuple):
    nodes: list[Any]  # from x to y
    constants: dict[str, Any]
    x: Any
    result_type: int
    reference: Callable[[Any], Any]  # of rows of x, in float64
    tolerance: float


def floats(random: np.random.Generator, rows: int, size: int, onnx_type: int) -> Product:
    dtype = helper.tensor_dtype_to_np_dtype(onnx_type)
    x, w = (random.standard_normal((count, size), np.float32).astype(dtype) for count in (rows, size))
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return Product(nodes, {"w": w}, x, onnx_type, lambda x: x @ w.astype(np.float64), 5e-3)


def integers(random: np.random.Generator, rows: int, size: int) -> Product:
    x, w = random.integers(0, 256, (rows, size), np.uint8), random.integers(-127, 128, (size, size), np.int8)
    nodes = [helper.make_node("MatMulInteger", ["x", "w", "x_zero"], ["y"])]
    constants = {"w": w, "x_zero": np.array(121, np.uint8)}
    return Product(nodes, constants, x, TensorProto.INT32, lambda x: (x - 121) @ w.astype(np.float64), 0)


def qdq(random: np.random.Generator, rows: int, size: int) -> Product:
    """As ONNX Runtime's static quantiser writes it, with a scale for each column."""
    exact = integers(random, rows, size)
    scales, step = random.uniform(0.5, 1, size).astype(np.float32), np.array(150 * size**0.5, np.float32)
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "w_scale", "w_zero"], ["b"], axis=1),
        helper.make_node("MatMul", ["a", "b"], ["product"]),
        helper.make_node("QuantizeLinear", ["product", "y_scale", "x_zero"], ["y"]),
    ]
    constants = {
        "x_scale": np.array(0.5, np.float32),
        "w_scale": scales,
        "w_zero": np.zeros(size, np.int8),
        "y_scale": step,
    }

    def reference(x: Any) -> Any:
        return np.clip(exact.reference(x) * 0.5 * scales / step + 121, 0, 255)

    return Product(nodes, exact.constants | constants, exact.x, TensorProto.UINT8, reference, 5e-3)


PRODUCTS: dict[str, Callable[[np.random.Generator, int, int], Product]] = {
    "fp16": partial(floats, onnx_type=TensorProto.FLOAT16),
    "bf16": partial(floats, onnx_type=TensorProto.BFLOAT16),
    "MatMulInteger": integers,
    "QDQ": qdq,
}


def model_of(product: Product) -> bytes:
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(product.x.dtype), product.x.shape)
    y = helper.make_tensor_value_info("y", product.result_type, product.x.shape)
    constants = [numpy_helper.from_array(value, name) for name, value in product.constants.items()]
    graph = helper.make_graph(product.nodes, "product", [x], [y], constants)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096, help="of the weights")
    parser.add_argument("--rows", type=int, help="of the activations; by default, the size")
    parser.add_argument("--only", nargs="+", choices=PRODUCTS, default=list(PRODUCTS))
    args = parser.parse_args()
    rows = args.rows or args.size
    print("| Product | µs | 10¹² operations a second | Error |\n|---|---|---|---|")
    for name in args.only:
        product = PRODUCTS[name](np.random.default_rng(0), rows, args.size)
        run, output = bound_run(ort_cl.InferenceSession(model_of(product)), x=product.x)
        milliseconds = median_time(run)
        checked = np.linspace(0, rows - 1, CHECKED_ROWS).astype(int)
        want = product.reference(product.x[checked].astype(np.float64))
        error = relative_error(output.numpy()[checked].astype(np.float64), want)
        if not error <= product.tolerance:
            raise SystemExit(f"{name} has an error of {error:.1e}")
        rate = 2 * rows * args.size**2 / milliseconds / 1e9
        print(f"| {name} | {1e3 * milliseconds:.0f} | {rate:.0f} | {error:.1e} |", flush=True)


if __name__ == "__main__":
    main()
