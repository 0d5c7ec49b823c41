"""What ONNX's node tests leave out: com.microsoft's operators, old opsets and rare attributes."""

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import ort_cl
from graphs import assert_agrees, assert_all_match, load, reference, single
from matching import INT8_MODEL

rng = np.random.default_rng(0)


def f(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def q(*shape, dtype=np.uint8):
    """Weights keep to 7 bits, since ONNX Runtime's kernels for AVX2 saturate beyond that."""
    return rng.integers(-64 if dtype == np.int8 else 0, 64 if dtype == np.int8 else 128, shape).astype(dtype)


def i32(*values):
    return np.array(values, np.int32)


def scale(value=0.02, zero=60):
    return np.float32(value), np.uint8(zero)


def case(op, *inputs, **keywords):
    return pytest.param(*single(op, inputs, **keywords), id=op.rpartition(".")[2])


def ms(op, *inputs, **keywords):
    return case(f"com.microsoft.{op}", *inputs, **keywords)


MASK = i32([0, 1, 1, 1, 1], [1, 1, 1, 0, 0])
IMAGE = f(2, 4, 7, 6)

FLOATS = [
    ms("Attention", f(2, 5, 8), f(8, 24), f(24), i32(5, 2), num_heads=2),
    ms("Attention", f(2, 5, 8), f(8, 24), f(24), i32(5, 4, 1, 0), num_heads=2, scale=0.1),
    ms("Attention", f(2, 5, 8), f(8, 20), f(20), MASK, None, f(1, 2, 5, 5), num_heads=2, qkv_hidden_sizes=[8, 8, 4]),
    ms("Attention", f(2, 2, 8), f(8, 24), f(24), MASK, f(2, 2, 2, 3, 4), outputs=2, num_heads=2, unidirectional=1),
    ms("MultiHeadAttention", f(2, 3, 8), f(2, 5, 8), f(2, 5, 4), f(20), MASK, f(2, 2, 3, 5), num_heads=2),
    ms("MultiHeadAttention", f(2, 3, 8), f(2, 2, 5, 4), f(2, 2, 5, 4), num_heads=2),
    ms(
        "MultiHeadAttention",
        *(f(2, 2, 8), f(2, 2, 8), f(2, 2, 8), None, None, None, f(2, 2, 3, 4), f(2, 2, 3, 4)),
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    ms("MultiHeadAttention", f(2, 3, 8), f(2, 5, 8), f(2, 5, 8), None, i32(4, 2, 0, 3, 6, 0, 5, 10), num_heads=2),
    ms("MultiHeadAttention", f(2, 1, 8), f(2, 5, 8), f(2, 5, 8), num_heads=2, unidirectional=1),
    ms("MultiHeadAttention", f(2, 3, 8), f(2, 5, 8), f(2, 5, 8), num_heads=2, unidirectional=1),
    ms("RotaryEmbedding", f(2, 3, 16), [1], f(9, 4), f(9, 4), scale=1.0),
    ms("BiasGelu", f(2, 3, 5), f(5)),
    ms("GatedAdd", f(2, 3, 5), f(2, 3, 5), f(2, 3, 1)),
    ms("FastGelu", f(2, 3, 5), f(5)),
    ms("Gelu", f(7)),
    ms("QuickGelu", f(7), alpha=1.3),
    ms("SkipLayerNormalization", f(2, 3, 8), f(1, 3, 8), f(8), f(8), f(8), outputs=["y", "", "", "sum"], epsilon=1e-3),
    ms("SkipLayerNormalization", f(2, 3, 8), f(3, 8), f(8), outputs=4),
    ms("SkipSimplifiedLayerNormalization", f(3, 8), f(3, 8), f(8), f(8), outputs=4),
    case("SimplifiedLayerNormalization", f(2, 3, 8), f(3, 8), axis=1, outputs=2),
    ms(
        "EmbedLayerNormalization",
        *(i32([4, 0, 2, 1, 1], [3, 3, 0, 1, 2]), MASK, f(5, 8), f(9, 8), f(2, 8), f(8), f(8), np.sort(MASK)[:, ::-1]),
        outputs=3,
        fixed=True,
    ),
    ms("FusedConv", IMAGE, f(6, 2, 3, 3), f(6), group=2, activation="Clip", activation_params=[0.0, 2.0]),
    ms("FusedConv", IMAGE, f(4, 4, 1, 1), f(4), f(2, 4, 7, 6), activation="Relu"),
    ms("FusedGemm", f(3, 4), f(5, 4), f(5), transB=1, activation="LeakyRelu", activation_alpha=0.3),
    ms("FusedMatMul", f(4, 2, 3), f(2, 5, 4), transA=1, transB=1, transBatchA=1, alpha=0.5),
    ms("DynamicQuantizeMatMul", f(2, 3, 8), q(8, 5), abs(f(5)), q(5), f(5)),
    ms("MatMulIntegerToFloat", q(3, 8), q(8, 5, dtype=np.int8), np.float32(0.1), abs(f(5)), np.uint8(9), None, f(5)),
    ms("MatMulIntegerToFloat", q(5, 8), q(8, 5), f(5), np.float32(0.1)),
    ms("MatMulNBits", f(2, 32), q(0, 2, 8), f(0), None, None, f(3), K=32, N=3, block_size=16, fixed=True),
    ms("MatMulBnb4", f(2, 3, 37), 2 * q(93) + q(93) % 2, f(12), K=37, N=5, block_size=16, quant_type=0),
    ms("MatMulBnb4", f(3, 200), 2 * q(9600) + q(9600) % 2, f(300), K=200, N=96, block_size=64, quant_type=1),
    ms("QGemm", q(3, 8), *scale(), q(8, 5), *scale(), None, np.float32(0.1)),
    ms("QAttention", q(2, 5, 8), q(8, 24), f(24), scale()[0], scale()[0], MASK, scale()[1], scale()[1], num_heads=2),
    ms("QGemm", q(3, 8), *scale(), q(5, 8), *scale(), i32(5, -9, 0, 700, 1), transB=1),
    ms(
        "QEmbedLayerNormalization",
        *(i32([4, 0, 2, 1, 1], [3, 3, 0, 1, 2]), MASK, q(5, 8), q(9, 8), q(2, 8), q(8), q(8), np.sort(MASK)[:, ::-1]),
        *(*abs(f(5)) / 50, *q(5)),
        outputs=2,
        fixed=True,
    ),
    case("MatMulInteger", np.full((2, 999), 255, np.uint8), 127 - q(999, 3) // 32, np.uint8(2), q(3) // 32),
    case("Softmax", IMAGE, version=11, axis=2),
    case("LogSoftmax", IMAGE, version=11),
    case("Hardmax", IMAGE, version=11),
    case("Upsample", IMAGE, version=7, scales=[1.0, 1.0, 1.7, 2.0], mode="linear"),
    case("Resize", IMAGE, np.float32([1, 1, 0.6, 2.3]), version=10),
    case(
        "Resize",
        IMAGE,
        None,
        None,
        [2, 4, 3, 13],
        fixed=True,
        mode="linear",
        coordinate_transformation_mode="align_corners",
    ),
    case("Slice", IMAGE, version=9, starts=[1, -4], ends=[1000, -1], axes=[3, 2]),
    case("Pad", IMAGE, version=7, pads=[0, 0, 2, -1, 0, 0, -2, 3], value=1.5),
    case("Clip", IMAGE, version=7, min=-0.5),
    case("TopK", IMAGE, version=9, outputs=2, k=3, axis=2),
    case("BatchNormalization", IMAGE, *abs(f(4, 4, 7, 6)), version=7, spatial=0),
    case("BatchNormalization", IMAGE, *abs(f(4, 4)), version=9, outputs=5),
    case("GroupNormalization", IMAGE, f(4), f(4), num_groups=2),
    case("ConvTranspose", IMAGE, f(4, 3, 3, 2), f(6), group=2, strides=[2, 3], dilations=[2, 1], pads=[1, 0, 2, 1]),
    case("Conv", f(1, 2, 5, 4, 6), f(3, 2, 2, 3, 2), strides=[2, 1, 3], auto_pad="SAME_LOWER"),
    case("MaxRoiPool", IMAGE, np.float32([[1, 0, 2, 9, 11], [0, 3, 3, 30, 5]]), pooled_shape=[2, 3], spatial_scale=0.5),
    case("RoiAlign", IMAGE, np.float32([[0, 1, 5, 6.5], [2, 2, 3, 9]]), [1, 0], output_height=2, output_width=3),
    case("Einsum", f(3, 1, 4), f(4, 5, 5), f(2, 3), equation="aib, bcc, Da -> Dic"),
    case("STFT", f(2, 50), 3, f(12), 12, fixed=True),
    case("Det", f(2, 7, 7)),
    case("Pow", np.int64([3, -2, 1, -1, 7]), np.int64([30, 5, 1000, 101, 0])),
    case(
        "GRU",
        f(9, 3, 4),
        f(2, 15, 4),
        f(2, 15, 5),
        f(2, 30),
        i32(9, 1, 6),
        outputs=2,
        hidden_size=5,
        direction="bidirectional",
    ),
    case("LSTM", f(7, 2, 4), f(1, 20, 4), f(1, 20, 5), outputs=3, hidden_size=5, clip=0.8, input_forget=1),
    case(
        "RNN",
        *(f(6, 2, 4), f(2, 5, 4), f(2, 5, 5)),
        outputs=2,
        hidden_size=5,
        direction="bidirectional",
        activations=["LeakyRelu", "HardSigmoid"],
        activation_alpha=[0.2, 0.4],
        activation_beta=[0.3, 0.3],
    ),
]

QUANTISED = [
    ms("QLinearAdd", q(3, 5), *scale(), q(5), *scale(0.03), *scale(0.04)),
    ms("QLinearMul", q(3, 5), *scale(), q(3, 1), *scale(0.03), *scale()),
    ms("QLinearSigmoid", q(30), *scale(0.1), *scale(1 / 256, 0)),
    ms("QLinearLeakyRelu", q(30), *scale(), *scale(0.01), alpha=0.2),
    ms("QLinearSoftmax", q(3, 5), *scale(), *scale(1 / 256, 0), axis=-1, opset=13),
    ms("QLinearSoftmax", np.arange(30, dtype=np.uint8).reshape(2, 3, 5), *scale(0.5), *scale(1 / 256, 0), opset=11),
    ms("QLinearConcat", *scale(), q(2, 3), *scale(0.03), q(2, 1), *scale(0.01), axis=1),
    ms("QLinearWhere", MASK > 0, q(2, 5), *scale(), q(5), *scale(0.03), *scale()),
    ms("QLinearAveragePool", q(1, 2, 5, 5), *scale(), *scale(0.01), kernel_shape=[2, 3], pads=[1, 0, 0, 1]),
    ms(
        "QLinearAveragePool",
        *(q(1, 4, 6), *scale(), *scale()),
        **{"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1},
    ),
    ms("NhwcMaxPool", q(2, 5, 6, 3), kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1], ceil_mode=1),
    ms("QLinearGlobalAveragePool", q(2, 3, 3, 4), *scale(), *scale(0.01), channels_last=1),
    ms("QGemm", q(3, 8), *scale(), q(8, 5), *scale(), i32(5, -9, 0, 700, 1), *scale(0.05), alpha=0.5),
    ms("QLinearConv", q(1, 5, 5, 4), *scale(), q(3, 4, 2, 2), *scale(), *scale(0.1), channels_last=1),
    case(
        "QLinearConv",
        *(q(1, 4, 5, 5), *scale(), q(3, 4, 3, 3, dtype=np.int8), abs(f(3)) / 50, np.zeros(3, np.int8)),
        *(*scale(0.1), i32(100, -50, 0)),
        pads=[1] * 4,
    ),
]


@pytest.mark.parametrize(("model", "feeds"), FLOATS)
def test_operator(model, feeds):
    assert_agrees(model, feeds)


@pytest.mark.parametrize(("model", "feeds"), QUANTISED)
def test_quantised_operator_is_within_one_step(model, feeds):
    (got,), (want,) = load(model).run(None, feeds), reference(model).run(None, feeds)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert len(np.unique(want)) > 2, "the case saturates"
    assert np.abs(got.astype(int) - want).max() <= 1


def test_every_default_in_onnx_runtimes_schemas_may_be_spelled_out():
    """ONNX Runtime fills them in before the plugin sees a node."""
    checked = 0
    for schema in get_all_operator_schema():
        model, _ = single(f"com.microsoft.{schema.name}", [])
        try:
            load(model)
        except ort_cl.errors.NotImplemented:
            continue
        if schema.domain == "com.microsoft":
            defaults = (onnx.AttributeProto.FromString(a._default_value) for a in schema.attributes.values())
            model.graph.node[0].attribute.extend(default for default in defaults if default.name)
            load(model)
            checked += 1
    assert checked > 30


def test_operators_take_just_the_inputs_and_outputs_of_their_schemas():
    most = {}
    for schema in [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]:
        if (schema.name, schema.since_version) != ("Tile", 1):
            name = f"{schema.domain}.{schema.name}"
            most[name] = np.maximum(most.get(name, 0), [schema.max_input, schema.max_output])

    def refusal(name, counts):
        inputs, outputs = np.minimum(counts, 30).tolist()
        try:
            load(single(name, [np.float32(0)] * inputs, outputs)[0])
        except ort_cl.errors.NotImplemented as error:
            return str(error)
        return ""

    checked = 0
    for name, counts in most.items():
        if "the operator is not supported" not in (full := refusal(name, counts)):
            assert "at most" not in full
            beyond = refusal(name, counts + 1)
            for side, count in zip(["input", "output"], counts, strict=True):
                assert count > 30 or f"{side} {count} is not supported" in beyond, name
            checked += 1
    assert checked > 230


def test_quantised_lstm():
    weights = q(2, 4, 20, dtype=np.int8), q(2, 5, 20, dtype=np.int8), f(2, 40), None, None, None, None
    steps = abs(f(2)) / 100, np.zeros(2, np.int8), abs(f(2, 20)) / 100, np.zeros((2, 20), np.int8)
    attributes = {"hidden_size": 5, "direction": "bidirectional"}
    model, feeds = single("com.microsoft.DynamicQuantizeLSTM", [f(6, 2, 4), *weights, *steps], 3, **attributes)
    assert_agrees(model, feeds, tolerance=INT8_MODEL)


@pytest.mark.parametrize(("block", "scales"), [(16, (4, 2)), (0, (4, 1)), (0, (1, 1))])
@pytest.mark.parametrize("dtype", [onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.FLOAT4E2M1])
def test_gathering_narrow_floats(dtype, block, scales):
    table = f(4, 32).astype(onnx.helper.tensor_dtype_to_np_dtype(dtype))
    model, feeds = single(
        "com.microsoft.GatherBlockQuantized", [table, [3, -4], f(*scales)], fixed=True, block_size=block
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop("x0"), model.graph.input.pop(0).name))
    assert_agrees(model, feeds)


def theirs(op, *inputs, **keywords):
    model, feeds = single(op, inputs, **keywords)
    return reference(model).run(None, feeds)[0]


def test_attention_reads_a_past_that_it_does_not_return():
    inputs = f(2, 2, 8), f(2, 2, 8), f(2, 2, 8), None, None, None, f(2, 2, 3, 4), f(2, 2, 3, 4)
    model, feeds = single("com.microsoft.MultiHeadAttention", inputs, num_heads=2)
    with_present = theirs("com.microsoft.MultiHeadAttention", *inputs, outputs=3, num_heads=2)
    assert_all_match(load(model).run(None, feeds), [with_present])


def silu(x):
    return x * theirs("Sigmoid", x)


def attend(*parts):
    return theirs("com.microsoft.MultiHeadAttention", *(part.reshape(2, -1, 8) for part in parts), num_heads=2)


# ONNX Runtime has these forms only on GPUs, so each is compared with its definition in others.
@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "definition"),
    [
        ("BiasAdd", [f(2, 3, 4), f(4), f(2, 3, 4)], {}, lambda x, bias, skip: x + bias + skip),
        ("BiasSplitGelu", [f(2, 3, 8), f(8)], {}, lambda x, b: (x + b)[..., :4] * theirs("Gelu", (x + b)[..., 4:])),
        ("GemmFastGelu", [f(2, 4), f(4, 3), f(3)], {}, lambda x, w, b: theirs("Gelu", x @ w + b, approximate="tanh")),
        (
            "BiasSoftmax",
            [f(2, 3, 4), f(2, 1, 4)],
            {"axis": 2, "is_inner_broadcast": 1},
            lambda x, b: theirs("Softmax", x + b),
        ),
        (
            "BiasSoftmax",
            [f(2, 3, 4), f(1, 3, 4)],
            {"axis": 2, "is_inner_broadcast": 0},
            lambda x, b: theirs("Softmax", x + b),
        ),
        (
            "GroupNorm",
            [IMAGE, f(6), f(6)],
            {"groups": 3, "activation": 1},
            lambda x, *affine: silu(theirs("GroupNormalization", x.swapaxes(1, 3), *affine, num_groups=3)).swapaxes(
                1, 3
            ),
        ),
        (
            "Attention",
            [
                f(2, 2, 8),
                f(8, 24),
                f(24),
                q(2, 1, 7, 7, dtype=np.int32) % 2 | np.eye(7, dtype=np.int32),
                f(2, 2, 2, 3, 4),
            ],
            {"num_heads": 2},
            lambda x, w, b, mask, past: theirs(
                "com.microsoft.Attention", x, w, b, mask[:, 0, 3:5, :5], past, outputs=2, num_heads=2
            ),
        ),
        (
            "NhwcConv",
            [IMAGE, f(4, 3, 2, 3), f(4)],
            {"group": 2},
            lambda x, w, b: np.moveaxis(theirs("Conv", np.moveaxis(x, 3, 1), np.moveaxis(w, 3, 1), b, group=2), 1, 3),
        ),
        (
            "SkipGroupNorm",
            [IMAGE, f(6), f(6), f(2, 6), f(6)],
            {"groups": 3, "activation": 0},
            lambda x, gain, offset, skip, bias: theirs(
                "GroupNormalization", (x + skip[:, None, None] + bias).swapaxes(1, 3), gain, offset, num_groups=3
            ).swapaxes(1, 3),
        ),
        ("MultiHeadAttention", [f(2, 5, 2, 3, 4)], {"num_heads": 2}, lambda qkv: attend(*np.moveaxis(qkv, 3, 0))),
        (
            "MultiHeadAttention",
            [f(2, 3, 8), f(2, 5, 2, 2, 4)],
            {"num_heads": 2},
            lambda x, kv: attend(x, *np.moveaxis(kv, 3, 0)),
        ),
    ],
)
def test_operator_against_its_definition(op, inputs, attributes, definition):
    model, feeds = single(f"com.microsoft.{op}", inputs, **attributes)
    assert_all_match(load(model).run(None, feeds), [definition(*inputs)])
