"""Attention's memory grows linearly with the context. ORT_CL_TEST_CONTEXT sets the longest."""

import os

import numpy as np
import pytest

import ort_cl
from decoding import Decoder

LONGEST = int(os.environ.get("ORT_CL_TEST_CONTEXT", 4000))


def through_a_session(folder, length):
    session = ort_cl.InferenceSession(folder / "model.onnx")
    assert np.isfinite(Decoder(session, folder).feed(np.ones((1, length)))["logits"]).all()
    return session.stats()["device_bytes"]


def through_a_generator(folder, length):
    with ort_cl.Generator(folder, context_length=length + 1) as generator:
        assert np.isfinite(generator.logits([1] * length)).all()
        return generator.stats()["device_bytes"]


@pytest.mark.parametrize("read_prompt", [through_a_session, through_a_generator])
@pytest.mark.parametrize("form", ["fused", "optimum_qwen2", "opset23_qwen2"])
def test_memory_is_linear_in_the_context(form, read_prompt, request, random_model):
    if form == "fused":
        folder = random_model(max_position_embeddings=LONGEST + 1, hidden_size=32, num_hidden_layers=1)
    else:
        folder = request.getfixturevalue("shared") / "llm" / form
    short, long = (read_prompt(folder, length) for length in (LONGEST // 4, LONGEST))
    print(f"\n{short:,} bytes, then {long:,}")
    assert long < 5 * short  # Sizes are rounded up by at most a quarter.
    assert long < 4 * LONGEST**2  # which is one head's scores
