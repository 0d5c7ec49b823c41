"""Real int8 models on the dot overlay, whose instruction Intel's CPU runtime has. `make test-portable` runs them."""

import numpy as np

import ort_cl
from decoding import Decoder, random_ids, reference_session
from graphs import assert_all_match, reference
from matching import INT8_MODEL, assert_matches
from test_models import download


def on_overlays(path):
    return ort_cl.InferenceSession(path, provider_options=[{"overlays": "all"}])


def test_a_dynamically_quantised_encoder():
    path, ids = download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), 40 * random_ids(1, 21)
    session, feeds = (
        on_overlays(path),
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids},
    )
    assert_all_match(session.run(None, feeds), reference(path).run(None, feeds), INT8_MODEL)
    assert session.stats()["implementations"]["dot/int8"] >= 6 * 4


def test_a_prompt_whose_activations_may_be_int8(shared):
    folder = shared / "llm/genai_qwen2_int4_cpu"
    session = on_overlays(folder / "model.onnx")
    got, want = (
        Decoder(s, folder).feed(random_ids(1, 37)) for s in (session, reference_session(folder / "model.onnx"))
    )
    assert_matches(got["logits"], want["logits"], INT8_MODEL)
    assert session.stats()["implementations"]["dot/int8"] > 0
