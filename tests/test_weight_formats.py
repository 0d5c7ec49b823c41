"""Quantised weights decode as their own packages say, in every product and gather, and are never expanded."""

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest

import ort_cl
from checkpoints import QUANTISED_TYPES, TYPES, random_blocks
from graphs import parse
from matching import FP32_OPERATOR, assert_matches, on_gpu

rng = np.random.default_rng(0)
ROWS, COLUMNS = 1024, 512
# Each kind of plane is in one of these.
DISTINCT = ["Q4_K", "Q6_K", "MXFP4", "bnb4", "int4 by block", "bfloat16"]
NBITS = {f"MatMulNBits of {bits} bits": bits for bits in (2, 4, 8)}
OTHERS = [kind for kind in (*QUANTISED_TYPES, "int8 by column", "uint8", *NBITS) if kind not in DISTINCT]


@pytest.mark.long
def test_every_gguf_type_decodes_as_the_gguf_package_does():
    blocks = {kind: random_blocks(rng, kind, 3, 512) for kind in QUANTISED_TYPES}
    nodes = [f'y{k} = DequantizePacked<format = "gguf:{k.lower()}", shape = [3, 512]>({k})' for k in blocks]
    inputs, outputs = (
        ", ".join(form.format(k, blocks[k][0].size) for k in blocks) for form in ("uint8[{1}] {0}", "y{0}")
    )
    model = parse(f"g ({inputs}) => ({outputs}) {{ {' '.join(nodes)} }}", 29)
    got = ort_cl.InferenceSession(model.SerializeToString()).run(None, {k: b.ravel() for k, (b, _) in blocks.items()})
    for (kind, (data, _)), weights in zip(blocks.items(), got, strict=True):
        assert_matches(weights, gguf.dequantize(data, TYPES[kind]), 1e-7, kind)


def stored_as(kind):
    """Returns the nodes that make y from x and perhaps rows from ids, their tensors, and the weights [N, K]."""
    by_rows = "t = Transpose(w) y = MatMul(x, t) rows = Gather(w, ids)"
    if kind in QUANTISED_TYPES:
        data, weights = random_blocks(rng, kind, ROWS, COLUMNS)
        unpack = f'w = DequantizePacked<format = "gguf:{kind.lower()}", shape = [{ROWS}, {COLUMNS}]>(q)'
        return f"{unpack} {by_rows}", {"q": data.ravel()}, weights
    if kind == "bfloat16":
        weights = rng.normal(size=(ROWS, COLUMNS)).astype(ml_dtypes.bfloat16)
        nodes = "w = Cast<to = 1>(q) t = Transpose(w) y = MatMul(x, t) r = Gather(q, ids) rows = Cast<to = 1>(r)"
        return nodes, {"q": weights}, weights.astype(np.float32)
    codes, scales = rng.integers(-8, 8, (ROWS, COLUMNS)), rng.uniform(0.5, 1, (ROWS, COLUMNS // 32)).astype(np.float32)
    if bits := NBITS.get(kind):
        codes = rng.integers(1 << bits, size=(ROWS, COLUMNS // 32, 32 * bits // 8, 8 // bits))
        tensors = {"q": (codes << np.arange(0, 8, bits)).sum(-1).astype(np.uint8), "s": scales.ravel()}
        nodes = f"y = com.microsoft.MatMulNBits<K = {COLUMNS}, N = {ROWS}, bits = {bits}, block_size = 32>(x, q, s)"
        return nodes, tensors, (codes.reshape(ROWS, COLUMNS) - (1 << bits - 1)) * scales.repeat(32, 1)
    if kind == "int4 by block":
        tensors = {"q": codes.astype(ml_dtypes.int4), "s": scales}
        return f"w = DequantizeLinear<axis = 1, block_size = 32>(q, s) {by_rows}", tensors, codes * scales.repeat(32, 1)
    if kind == "uint8":
        tensors = {"q": (codes.T + 99).astype(np.uint8), "s": np.array(0.5, np.float32), "z": np.array(97, np.uint8)}
        return "t = DequantizeLinear(q, s, z) y = MatMul(x, t)", tensors, (codes + 2) * 0.5
    if kind == "int8 by column":
        zeros = rng.integers(-9, 9, ROWS, np.int8)
        tensors = {"q": (codes.T * 16).astype(np.int8), "s": scales[:, 0], "z": zeros}
        return "t = DequantizeLinear(q, s, z) y = MatMul(x, t)", tensors, (codes * 16 - zeros[:, None]) * scales[:, :1]
    levels = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
    tensors = {"q": (codes[:, ::2] % 16 * 16 + codes[:, 1::2] % 16).astype(np.uint8).ravel(), "s": scales.ravel()}
    nodes = f"y = com.microsoft.MatMulBnb4<K = {COLUMNS}, N = {ROWS}, block_size = 32, quant_type = 0>(x, q, s)"
    return nodes, tensors, np.concatenate([levels, -levels])[codes % 16] * scales.repeat(32, 1)


@pytest.mark.parametrize("kind", [*DISTINCT, *(pytest.param(kind, marks=pytest.mark.long) for kind in OTHERS)])
def test_weights_are_read_where_they_lie_at_any_number_of_rows(kind):
    nodes, tensors, weights = stored_as(kind)
    outputs = "y, rows" if "rows" in nodes else "y"
    model = parse(f"g (float[m, {COLUMNS}] x, int64[m] ids) => ({outputs}) {{ {nodes} }}", 29)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(t, name) for name, t in tensors.items())
    stored = sum(len(t.raw_data) for t in model.graph.initializer)
    session = ort_cl.InferenceSession(model.SerializeToString())
    for count in (1, 3, 20, 150):
        x, ids = rng.normal(size=(count, COLUMNS)).astype(np.float32), rng.integers(ROWS, size=count)
        y, *rows = session.run(None, {"x": x, "ids": ids})
        assert_matches(y, (x.astype(np.float64) @ weights.T).astype(np.float32), FP32_OPERATOR)
        for got in rows:
            assert_matches(got, weights[ids].astype(np.float32), FP32_OPERATOR)
        stats = session.stats()
        if on_gpu(session) and stats["launches"] == 2 + len(rows):
            continue  # So small a product is split to fill a GPU, and its partial sums outweigh the weights.
        assert stats["launches"] == 1 + len(rows)
        # An expanded copy would take 1 MiB, even in float16.
        passing = x.nbytes + y.nbytes + sum(got.nbytes for got in rows) if count > 20 else 0  # A few fit the margin.
        assert stats["device_bytes"] < 1.1 * stored + passing + 2**19
