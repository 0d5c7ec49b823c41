"""What ort_cl.SessionOptions does beyond onnxruntime's."""

import pickle

import numpy as np
import pytest

import ort_cl
from graphs import AFFINE, parse

MODEL = parse(AFFINE).SerializeToString()


def value(*numbers):
    return ort_cl.OrtValue.ortvalue_from_numpy(np.array(numbers, np.float32))


def test_a_session_keeps_the_options_that_it_was_made_with(capfd):
    options = ort_cl.SessionOptions()
    options.add_initializer("w", value([1, 0], [0, 1]))
    options.add_initializer("misspelt", value(1))
    session = ort_cl.InferenceSession(MODEL, options)
    assert 'no initialiser "misspelt"' in capfd.readouterr().err
    options.add_initializer("bias", value(1, 2, 3))
    assert pickle.loads(pickle.dumps(session)).run(["y"], {"x": [[1, 10]]})[0].tolist() == [[11, 30]]
    with pytest.raises(ort_cl.InvalidArgument, match=r'"bias": got float32 \[3\], want float32 \[2\]'):
        ort_cl.InferenceSession(MODEL, options)


def test_a_configuration_entry_counts_in_any_letter_case():
    options = ort_cl.SessionOptions()
    options.add_session_config_entry("ep.OpenCLExecutionProvider.device", "abacus")
    with pytest.raises(ort_cl.errors.NoDevice, match="abacus"):
        ort_cl.InferenceSession(MODEL, options)


def test_an_operator_that_only_onnx_runtime_has_points_to_the_plugin():
    scaler = parse("g (float[1] x) => (float[1] y) { y = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x) }")
    with pytest.raises(ort_cl.errors.NotImplemented, match=r"(?s)Scaler.*plugin.*ort_cl.register"):
        ort_cl.InferenceSession(scaler.SerializeToString())
