"""What sessions do beyond onnxruntime's CPU provider: more forms of array, device values, and Ctrl-C."""

import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest

import ort_cl
from graphs import AFFINE, assert_agrees, parse, saved

X = np.array([[1, 10], [2, 20], [3, 30]], np.float32)
ENDLESS = """
endless (float[4] x) => (float[4] y) {
    y = Loop <body = body (int64 i, bool more, float[4] a) => (bool again, float[4] b) {
        again = Identity(more)
        b = Sin(a)
    }> ("", "", x)
}
"""


def affine(x):
    return x @ np.array([[1, 2], [3, 4]], np.float32) + np.array([10, 20], np.float32)


def load(graph, **options):
    return ort_cl.InferenceSession(parse(graph).SerializeToString(), provider_options=[options])


def test_importing_loads_nothing_heavy():
    code = "import sys, ort_cl; print('libort_cl' in open('/proc/self/maps').read(), 'onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("x", [X.astype(">f4"), unaligned(X), np.broadcast_to(X[:1], (3, 2))])
def test_awkward_arrays(x):
    session = load(AFFINE)
    for _ in range(4):
        np.testing.assert_array_equal(session.run(["y"], {"x": x})[0], affine(x))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("float8e5m2", ml_dtypes.float8_e5m2),
        ("int4", ml_dtypes.int4),
    ],
)
def test_ml_dtypes(name, dtype):
    to = ort_cl.element_types.onnx_type(dtype)
    session = load(
        f"g ({name}[5] a, float[5] b) => (float[5] c, {name}[5] d) {{ c = Cast <to = 1> (a) d = Cast <to = {to}> (b) }}"
    )
    values = np.array([-4, -1, 0, 3, 6], np.float32)
    for _ in range(4):
        c, d = session.run(None, {"a": values.astype(dtype), "b": values})
        np.testing.assert_array_equal(c, values)
        assert (d.dtype, d.astype(np.float32).tolist()) == (dtype, values.tolist())
    assert ort_cl.OrtValue.ortvalue_from_numpy(d).data_type() == session.get_inputs()[0].type


@pytest.mark.parametrize("x", [None, [[1, 2], [3]], "text", {"a": 1}, X.astype("datetime64[s]")])
def test_a_feed_that_is_no_tensor_is_named(x):
    with pytest.raises(ort_cl.InvalidArgument, match='input "x"'):
        load(AFFINE).run(None, {"x": x})


def test_device_values_chain_runs():
    session, source = load(AFFINE), X.copy()
    value, binding = ort_cl.OrtValue.ortvalue_from_numpy(source, "opencl"), session.io_binding()
    source[...] = 0
    binding.bind_output("y", "opencl")
    for _ in range(2):
        binding.bind_ortvalue_input("x", value)
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
    assert value.device_name() == "opencl"
    np.testing.assert_array_equal(value.numpy(), affine(affine(X)))

    into = ort_cl.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32, "opencl")
    binding.bind_ortvalue_output("y", into)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(into.numpy(), affine(affine(X)))


def test_wrong_options_leave_the_session_working():
    session = load(AFFINE, overlays="none")
    with pytest.raises(ort_cl.InvalidArgument, match="valid values"):
        session.set_providers(None, [{"dimensions": "batch"}])
    assert session.get_provider_options() == {"OpenCLExecutionProvider": {"overlays": "none"}}
    np.testing.assert_array_equal(session.run(["y"], {"x": X})[0], affine(X))


def test_variables_that_python_sets_count(monkeypatch):
    load(AFFINE)
    with monkeypatch.context() as patch:
        patch.setenv("ORT_CL_DEVICE", "abacus")
        with pytest.raises(ort_cl.errors.NoDevice, match="abacus"):
            load(AFFINE)
    load(AFFINE)


def test_another_thread_can_terminate_a_run():
    """The timer could never fire if the run held the GIL."""
    session, options = load(ENDLESS), ort_cl.RunOptions()
    threading.Timer(0.5, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort_cl.errors.Cancelled):
        session.run(None, {"x": np.ones(4, np.float32)}, options)


def test_ctrl_c_stops_a_run_and_spares_the_next(tmp_path):
    code = f"""
import os, sys, threading, ort_cl
endless, affine = map(ort_cl.InferenceSession, sys.argv[1:])
threading.Timer(0.5, os.kill, (os.getpid(), {signal.SIGINT})).start()
try:
    endless.run(None, {{"x": [1, 2, 3, 4]}})
except KeyboardInterrupt:
    print(affine.run(["y"], {{"x": [[1, 10]]}})[0].tolist())
"""
    models = saved(tmp_path / "endless.onnx", ENDLESS), saved(tmp_path / "affine.onnx", AFFINE)
    assert subprocess.check_output([sys.executable, "-c", code, *models], text=True, timeout=60) == "[[41.0, 62.0]]\n"


def test_a_scalar_may_be_given_with_shape_1():
    model = parse(
        "g (float[n] x, int64 rate) => (float[n] y, int64 z) { r = Cast<to = 1>(rate) y = Mul(x, r) z = Neg(rate) }"
    )
    x = np.float32([1, 2])
    session = assert_agrees(model, {"x": x, "rate": np.array([3])}, {"x": x, "rate": np.array(4)})
    with pytest.raises(ort_cl.InvalidArgument, match=r'input "rate": got int64 \[2\]'):
        session.run(None, {"x": x, "rate": np.array([3, 4])})
