"""Every export of one language model is right and as cheap, and its cache grows in place."""

import numpy as np
import pytest

import ort_cl
from decoding import GENAI_FORMS, Decoder, DeviceDecoder, prompt_tolerance, random_ids, reference_session
from graphs import saved
from matching import FP16_MODEL, FP32_MODEL, INT8_MODEL, assert_matches
from plain import write_plain

# The fused forms are in test_llm.py. They can't be padded.
PLAIN_FORMS = {
    "converted_qwen2_fp16": FP16_MODEL,
    "converted_qwen2_int8": INT8_MODEL,
    "converted_qwen2_q4": FP32_MODEL,
    "converted_qwen2_q4f16": FP16_MODEL,
    "opset23_qwen2": FP32_MODEL,
    "optimum_llama": FP32_MODEL,
    "optimum_qwen2": FP32_MODEL,
}
FUSED_FORMS = {form: GENAI_FORMS[form] for form in ("genai_llama_int4_cpu", "genai_qwen2_int4_dml")}
FORMS = PLAIN_FORMS | FUSED_FORMS


def assert_each_matches(got, want, tolerance):
    for name in want:
        assert_matches(got[name], want[name], tolerance, name)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_padded_prompt_and_steps(shared, form, batch):
    folder = shared / "llm" / form
    session = ort_cl.InferenceSession(folder / "model.onnx")
    decoders = Decoder(session, folder, batch), Decoder(reference_session(folder / "model.onnx"), folder, batch)
    padded = np.arange(9) >= np.array([[0], [3], [7]][:batch]) if form in PLAIN_FORMS else 1
    for seed, (length, mask) in enumerate([(9, padded), (1, 1), (1, 1)]):
        got, want = (each.feed(random_ids(batch, length, seed=seed), mask) for each in decoders)
        assert_each_matches(got, want, prompt_tolerance(form, session, FORMS))
    assert "int8" in form or session.stats()["launches"] <= 8 * 2 + 12


def test_the_cost_of_a_plain_layer(random_model):
    def launches(layers):
        folder = random_model(num_hidden_layers=layers)
        session = ort_cl.InferenceSession(write_plain(folder))
        decoder = Decoder(session, folder)
        decoder.feed(random_ids(1, 5))
        decoder.feed(random_ids(1, 1))
        return session.stats()["launches"]

    assert 0 < launches(6) - launches(2) <= 8 * 4


@pytest.mark.parametrize("form", ["optimum_qwen2", "opset23_qwen2", "converted_qwen2_q4f16", "genai_qwen2_fp32_cpu"])
def test_a_cache_on_the_device_grows_and_branches(shared, form):
    folder, tolerance = shared / "llm" / form, FORMS.get(form, FP32_MODEL)
    session = ort_cl.InferenceSession(folder / "model.onnx")
    trunk = DeviceDecoder(session, folder, 2), Decoder(reference_session(folder / "model.onnx"), folder, 2)
    seeds = iter(range(1000))

    def step(decoders, length=1, mask=1):
        ids = random_ids(2, length, seed=next(seeds))
        before = session.stats()["allocations"]
        got, want = (decoder.feed(ids, mask) for decoder in decoders)
        allocations = session.stats()["allocations"] - before
        assert_each_matches({name: value.numpy() for name, value in got.items()}, want, tolerance)
        return allocations

    step(trunk, 6, np.arange(6) >= np.array([[0], [2]]) if form in PLAIN_FORMS else 1)
    for _ in range(3):
        step(trunk)
    branch = [decoder.copy() for decoder in trunk]
    assert "genai" in form or step(trunk) == 1, "only the logits should need new memory"
    # Each goes on from the same cache, and must not see the other's rows. Then the trunk outgrows its memory.
    for decoders in [branch, trunk, branch] + [trunk] * 70:
        step(decoders)


JOIN = """
join (float[1,2,n,1] "past_key_values.0", float[1,2,m,1] x) => (float[1,2,t,1] "present.0", float[1,2,n,1] doubled) {{
    "present.0" = Concat<axis=2>({operands})
    doubled = Add("past_key_values.0", "past_key_values.0")
}}
"""


@pytest.mark.parametrize("past_first", [True, False])
def test_a_grown_cache_is_an_ordinary_value(tmp_path, past_first):
    order = slice(None, None, 1 if past_first else -1)
    model = JOIN.format(operands=", ".join(['"past_key_values.0"', "x"][order]))
    session = ort_cl.InferenceSession(saved(tmp_path / "join.onnx", model))
    rows = np.arange(12, dtype=np.float32).reshape(6, 1, 2, 1, 1)
    values, wants = [ort_cl.OrtValue.ortvalue_from_numpy(rows[0], "opencl")], [rows[0]]

    def run(past, x, present=None):
        binding = session.io_binding()
        binding.bind_ortvalue_input("past_key_values.0", past)
        binding.bind_ortvalue_input("x", ort_cl.OrtValue.ortvalue_from_numpy(x) if isinstance(x, np.ndarray) else x)
        binding.bind_ortvalue_output("present.0", present) if present else binding.bind_output("present.0", "opencl")
        binding.bind_output("doubled")
        session.run_with_iobinding(binding)
        return binding.get_outputs()

    for row in rows[1:]:
        present, doubled = run(values[-1], row)
        assert doubled.numpy().tolist() == (2 * wants[-1]).tolist()
        values.append(present)
        wants.append(np.concatenate([wants[-1], row][order], axis=2))

    # As another input, and as the place for an output, where it must change alone.
    wants[4] = np.concatenate([wants[2], wants[1]][order], axis=2)
    run(values[2], values[1], values[4])
    assert [value.numpy().tolist() for value in values] == [want.tolist() for want in wants]
    held = session.stats()["device_bytes"]
    del values[1:], present
    assert session.stats()["device_bytes"] < held
