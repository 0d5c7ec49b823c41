"""ONNX's node tests, through its own runner and at its own tolerances. `make test-nodes` runs them."""

import re
import warnings

import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests

import ort_cl.backend

POOL = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# Each pattern matches whole names. A test that is listed and passes is a failure.
EXCEPTIONS = {
    r"bernoulli.*|training_dropout(_default)?(_mask)?": "it expects NumPy's own random draws",
    r"image_decoder_.*": "ImageDecoder is not supported",
    r"(adagrad|adam|momentum|nesterov_momentum)(_multiple)?": "the training domain is not supported",
    # The rest are faults in the tests. test_faulty_node runs each with its fault mended.
    POOL: "it counts what ceil_mode adds beyond the padding, unlike the same test in onnx 1.22, and ONNX Runtime",
    r"dft_inverse(_opset19)?": "it expects NumPy's rounding error, 1.9e-7, within 1e-7 where the answer is 0",
    r"loop16_seq_none": "the runner can't compare a sequence that holds a scalar",
}

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Some cases overflow on purpose while they are made.
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}


def reason_to_fail(name):
    return next((reason for pattern, reason in EXCEPTIONS.items() if re.fullmatch(pattern, name)), None)


def has_strings(name):
    graph = CASES[name].model.graph
    return any(value.type.tensor_type.elem_type == onnx.TensorProto.STRING for value in [*graph.input, *graph.output])


@pytest.fixture(scope="module")
def runner():
    """Only the tests on strings may compute on the host."""
    options = {case.name: {"host_evaluation": has_strings(name)} for name, case in CASES.items()}
    return onnx.backend.test.BackendTest(ort_cl.backend, test_kwargs=options).test_cases["OnnxBackendNodeModelTest"]()


def marked(name):
    reason = reason_to_fail(name)
    strict = not name.startswith("bernoulli")  # Its ten draws sometimes agree with NumPy's by chance.
    return pytest.param(name, marks=[pytest.mark.xfail(reason=reason, strict=strict)] if reason else [])


@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_node(runner, name):
    getattr(runner, f"test_{name}_cpu")()


def by_onnxruntime(model, inputs, _):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": inputs[0]})[0]


def inverse_dft_in_float64(_, inputs, __):
    y = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    return np.stack([y.real, y.imag], axis=-1).astype(np.float32)


FAULTY = {
    POOL: by_onnxruntime,
    "dft_inverse": inverse_dft_in_float64,
    "dft_inverse_opset19": inverse_dft_in_float64,
    "loop16_seq_none": lambda _, __, outputs: outputs[0],
}


@pytest.mark.parametrize("name", FAULTY)
def test_faulty_node(name):
    """The model, the inputs and the tolerances are the test's own."""
    case = CASES[name]
    [(inputs, outputs)] = case.data_sets
    [result] = ort_cl.backend.prepare(case.model, host_evaluation=False).run(inputs)
    for got, want in zip(result, FAULTY[name](case.model, inputs, outputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol, strict=True)


def test_the_exceptions_are_few():
    passing = [name for name in CASES if not reason_to_fail(name)]
    assert len(passing) >= 0.98 * len(CASES)
    assert sum(not has_strings(name) for name in passing) >= 0.93 * len(CASES)
    assert [pattern for pattern in EXCEPTIONS if not any(re.fullmatch(pattern, name) for name in CASES)] == []
