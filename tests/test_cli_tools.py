"""The commands run, explain, bench and exec."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import ort_cl
from command import ort_cl_command
from graphs import AFFINE, saved, with_weights
from ort_cl.compare import difference
from ort_cl.saving import whole_file

X = np.array([[1, 10], [2, 20], [3, 30]], np.float32)
PRODUCT = X @ np.array([[1, 2], [3, 4]], np.float32)
LAYERS = """
layers (float[batch, 64] x, float[64, 32] w, float[32] b) => (float[batch, 32] y) {
    [multiply] product = MatMul(x, w)
    [shift] sum = Add(product, b)
    [clip] positive = Relu(sum)
    [share] y = Softmax(positive)
}
"""


@pytest.fixture
def affine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a=b.npy", X)
    np.save("bias.npy", np.zeros(2, np.float32))
    np.savez("named.npz", bias=np.zeros(2, np.float32), x=X)
    np.savez("numbered.npz", X)
    np.savez("misnamed.npz", z=X)
    np.save("pickled.npy", np.array([{}]))
    np.save("double.npy", X.astype(np.float64))
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "input_0.pb")
    for name in ("text.npz", "text.pb"):
        (tmp_path / name).write_text("1, 2\n")
    return saved(tmp_path / "affine.onnx", AFFINE)


@pytest.mark.parametrize(
    "inputs",
    [
        ["bias.npy", "a=b.npy"],
        ["-o", "passes=1", "named.npz"],
        ["numbered.npz", "bias=named.npz"],
        ["x=input_0.pb", "bias.npy"],
    ],
)
def test_run_reads_files(affine, inputs):
    assert "'y': float32 [3, 2]" in ort_cl_command("run", affine, *inputs, "--save", "out.npz").stdout
    np.testing.assert_array_equal(np.load("out.npz")["y"], PRODUCT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.npy"], "absent.npy"),
        (["x.csv"], "want an .npy, .npz or .pb file"),
        (["text.npz"], "text.npz: is damaged"),
        (["pickled.npy"], "pickled.npy: is damaged"),
        (["text.pb"], "not an ONNX TensorProto"),
        (["misnamed.npz"], 'no input "z"'),
        (["numbered.npz", "input_0.pb"], "one input too many"),
        (["double.npy"], "convert it to float32"),
        (["--shape", "length=3"], "one size for one of ['batch']"),
        (["--save", "named.npz"], "already exists"),
    ],
)
def test_run_explains_a_mistake(affine, arguments, message):
    assert message in ort_cl_command("run", affine, *arguments, status=1).stderr


def test_check_on_random_inputs(affine):
    done = ort_cl_command("run", affine, "--shape", "batch=5", "--check")
    assert "Random input 'x': float32 [5, 2]" in done.stderr
    assert done.stdout.count("matches onnxruntime") == 2


def test_check_finds_the_first_node_that_differs(tmp_path):
    graph = """g (float[8] x) => (float[8] y) {
        a = Sin(x) b = Exp(a) c = Cos(x) d = Add(b, c)
        [dice] e = RandomUniformLike(d)
        f = Add(e, c) g = Neg(f) y = Abs(g)
    }"""
    done = ort_cl_command("run", saved(tmp_path / "m.onnx", graph), "--check", status=1)
    assert "'y' DIFFERS" in done.stdout
    assert "'dice' (RandomUniformLike)" in done.stderr


def test_a_file_that_fills_the_disk_is_named_and_removed(tmp_path):
    path = tmp_path / "outputs.npz"
    with pytest.raises(OSError, match=r"No space left.*outputs\.npz"), whole_file(path, "xb"):
        Path("/dev/full").write_bytes(b"0")
    assert not path.exists()


def test_check_allows_a_quantised_model_its_rounding(tmp_path):
    """Noise that differs between the runtimes, far below a step, moves some elements by one."""
    graph = """g (float[4000] x) => (uint8[4000] q, float[4000] y) {
        noise = RandomUniformLike<high = 0.0001>(x)
        noisy = Add(x, noise)
        q, scale, zero = DynamicQuantizeLinear(noisy)
        y = DequantizeLinear(q, scale, zero)
    }"""
    done = ort_cl_command("run", saved(tmp_path / "m.onnx", graph), "--check")
    assert "'q' matches onnxruntime: relative error 0.0039" in done.stdout


@pytest.mark.parametrize(
    ("got", "want", "error", "text"),
    [
        ([1.0, 5.0, np.nan], [2.0, 4.0, np.nan], 0.25, "relative error 0.25"),
        ([np.nan], [1.0], np.inf, "NaN or infinity in other places"),
        ([np.inf], [-np.inf], np.inf, "NaN or infinity in other places"),
        ([1000, 5], [1001, 5], np.inf, "1 of 2 elements unequal"),
        ([[1.0]], [1.0], np.inf, "float64 [1, 1] in place of float64 [1]"),
        ([1e-9], [0.0], np.inf, "up to 1e-09 in place of zeros"),
    ],
)
def test_difference(got, want, error, text):
    assert difference(np.array(got), np.array(want)) == (error, text)


def test_explain(tmp_path):
    model = saved(tmp_path / "m.onnx", LAYERS)
    report = json.loads(ort_cl_command("explain", model, "--json", "-o", "overlays=none").stdout)
    first, *rest = report["kernels"]
    assert [node["name"] for node in first["nodes"]] == ["multiply", "shift", "clip"]
    assert {node["name"] for kernel in rest for node in kernel["nodes"]} == {"share"}
    assert 1 + len(rest) == report["launches"]
    assert first["declined"][0].startswith("generic/gemm: ")
    assert {"home": "input", "storage": "float32", "shape": [64, 32], "bytes": 8192, "written": False} in first[
        "tensors"
    ]
    assert "computes Relu clip" in ort_cl_command("explain", model).stdout


def test_explain_gives_each_convolution_its_own_nodes(tmp_path):
    chain = "".join(f"[conv{i}] c{i} = Conv(x{i}, w{i}) [relu{i}] x{i + 1} = Relu(c{i}) " for i in range(3))
    inputs = "float[n,8,9,9] x0, float[8,8,3,3] w0, float[8,8,1,1] w1, float[8,8,3,3] w2"
    model = saved(tmp_path / "m.onnx", f"g ({inputs}) => (float[n,8,5,5] x3) {{ {chain} }}")
    done = ort_cl_command("explain", model, "--json", "-o", "overlays=none")
    products = [k for k in json.loads(done.stdout)["kernels"] if k["flops"]]
    assert [[node["name"] for node in k["nodes"]] for k in products] == [[f"conv{i}", f"relu{i}"] for i in range(3)]
    assert "--shape" in done.stderr


def test_explain_gives_each_layer_its_own_nodes(shared):
    report = json.loads(ort_cl_command("explain", shared / "llm" / "genai_qwen2_int4_dml", "--json").stdout)
    computed = [[node["name"] for node in kernel["nodes"]] for kernel in report["kernels"]]
    for layer in ("layers.0", "layers.1"):
        (projections,) = (names for names in computed if any(f"{layer}/attn/k_proj/MatMul" in name for name in names))
        assert sum("_proj/MatMul" in name for name in projections) == 3
    assert {sum(name.endswith("GroupQueryAttention") for name in names) for names in computed} == {0, 1}


def test_explain_gives_each_integer_product_its_own_nodes(tmp_path):
    layer = "q{0}, s{0}, z{0} = DynamicQuantizeLinear(x{0}) [times{0}] p{0} = MatMulInteger(q{0}, w{0}, z{0}) "
    chain = "".join(f"{layer.format(i)} x{i + 1} = Cast<to = 1>(p{i}) " for i in range(3))
    weights = {f"w{i}": np.random.default_rng(i).integers(-9, 9, (32, 32), np.int8) for i in range(3)}
    onnx.save(with_weights(f"g (float[40,32] x0) => (float[40,32] x3) {{ {chain} }}", **weights), tmp_path / "m.onnx")
    done = ort_cl_command("explain", tmp_path / "m.onnx", "--json", "-o", "overlays=none")
    products = [k for k in json.loads(done.stdout)["kernels"] if k["flops"]]
    named = [[node["name"] for node in k["nodes"] if node["op"] != "DynamicQuantizeLinear"] for k in products]
    assert named == [[f"times{i}"] for i in range(3)]


def test_bench(tmp_path):
    model, trace = saved(tmp_path / "m.onnx", LAYERS), tmp_path / "trace.json"
    done = ort_cl_command("bench", model, "--shape", "x=3,64", "--json", "--trace", trace)
    kernels = json.loads(done.stdout)["kernels"]
    assert (kernels[0]["flops"], kernels[0]["bytes"]) == (2 * 3 * 64 * 32, 4 * (3 * 64 + 64 * 32 + 32 + 3 * 32))
    assert kernels[0]["gigaflops_per_second"] == kernels[0]["flops"] / kernels[0]["nanoseconds"]
    assert [event["dur"] for event in json.loads(trace.read_text())] == [k["nanoseconds"] / 1e3 for k in kernels]
    assert "MatMul+Add+Relu" in ort_cl_command("bench", model).stdout


PROGRAM = """
import sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile

assert __name__ == "__main__" and "CPUExecutionProvider" in onnxruntime.get_available_providers()
for _ in range(2):
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
print(session.run(["y"], {"x": [[1, 10]]})[0].tolist(), session.get_providers(), sys.argv[2:])
try:
    onnxruntime.InferenceSession("absent.onnx")
except NoSuchFile:
    sys.exit(7)
"""


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_exec_runs_a_program_that_asks_for_the_cpu(affine, program):
    affine.with_name("program.py").write_text(PROGRAM)
    done = ort_cl_command("exec", "-o", "device=0", *program, affine, "-o", "--help", status=7)
    assert done.stdout == "[[41.0, 62.0]] ['OpenCLExecutionProvider'] ['-o', '--help']\n"
    device = ort_cl.devices()[0].name
    assert done.stderr == f"ort_cl stands in for onnxruntime: a session runs on OpenCL device {device}\n"


def test_exec_claims_nothing_for_a_program_that_makes_no_session(tmp_path):
    (tmp_path / "program.py").write_text("import onnxruntime")
    (said,) = ort_cl_command("exec", tmp_path / "program.py").stderr.splitlines()
    assert "made no session" in said
