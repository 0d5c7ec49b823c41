"""Language models against ONNX Runtime's CPU provider, through sessions and through the generator."""

import ctypes
import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ort_cl
from decoding import GENAI_FORMS, Decoder, prompt_tolerance, random_ids, reference_greedy, reference_session
from matching import FP32_MODEL, MODEL_TOLERANCE, assert_matches
from ort_cl.convert import convert
from processes import in_new_process


def reference_logits(folder, ids, first):
    """The logits at each position of ids from first on."""
    logits = Decoder(reference_session(folder / "model.onnx"), folder).feed([ids])["logits"]
    return logits[0, first:].astype(np.float32)


@pytest.mark.parametrize("form", GENAI_FORMS)
def test_a_prompt_a_continuation_and_steps(shared, form):
    folder = shared / "llm" / form
    session = ort_cl.InferenceSession(folder / "model.onnx")
    ours, theirs = Decoder(session, folder), Decoder(reference_session(folder / "model.onnx"), folder)
    for seed, length in enumerate([37, 5, 1, 1, 1]):
        got, want = (decoder.feed(random_ids(1, length, seed=seed)) for decoder in (ours, theirs))
        for name in want:
            assert_matches(got[name], want[name], prompt_tolerance(form, session), f"{name} of run {seed}")


@pytest.mark.parametrize("form", GENAI_FORMS)
def test_the_generators_logits(shared, form):
    folder, ids = shared / "llm" / form, random_ids(140)
    with ort_cl.Generator(folder) as generator:
        got = generator.logits(ids[:126], ids[126:])
        assert_matches(got, reference_logits(folder, ids, 125), prompt_tolerance(form, generator))


@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_a_converted_checkpoint_gives_pytorchs_logits(shared, tmp_path, family):
    folder = convert(shared / "llm" / f"checkpoint_{family}", tmp_path / "onnx", "fp32").parent
    pytorch = np.load(shared / "llm" / "reference_logits.npz")
    ids = pytorch["input_ids"]
    got = Decoder(ort_cl.InferenceSession(folder / "model.onnx"), folder, len(ids)).feed(ids)["logits"]
    assert_matches(got, pytorch[family], FP32_MODEL)


def count_calls_while_decoding(driver, folder):
    """Returns what a driver that wraps the real one saw in 200 steps, and the stats."""
    spy = ctypes.CDLL(driver)
    assert spy.standin_wrap(os.environ.get("ORT_CL_LIBRARY", "libOpenCL.so.1").encode())
    os.environ["ORT_CL_LIBRARY"] = driver
    with ort_cl.Generator(folder, options={"cache_dir": "", "replay": "list"}, speculate=0) as generator:
        list(generator.tokens(random_ids(97), 3, temperature=0, ignore_eos=True))
        spy.standin_reset()
        # All but the prompt's last token is in the cache.
        assert len(list(generator.tokens(random_ids(97), 200, temperature=0, ignore_eos=True))) == 200
        return spy.standin_count(b"clEnqueueNDRangeKernel"), spy.standin_count(b"clBuildProgram"), generator.stats()


@pytest.mark.parametrize(("layers", "precision"), [(2, "fp16"), (6, "int4")])
def test_decoding_builds_nothing_and_launches_little(random_model, standin, layers, precision):
    folder = random_model(precision, num_hidden_layers=layers)
    launches, builds, stats = in_new_process(count_calls_while_decoding, str(standin), folder)
    assert builds == 0 < stats["programs_built"]
    assert launches == 200 * stats["launches"]
    assert 0 < stats["launches"] <= 6 * layers + 8


def test_a_long_prompt_and_a_growing_cache(random_model):
    folder, ids = random_model(max_position_embeddings=4096), random_ids(1290)
    with ort_cl.Generator(folder) as generator:
        assert_matches(generator.logits(ids[:1270], ids[1270:]), reference_logits(folder, ids, 1269), FP32_MODEL)
        assert list(generator.tokens(ids[:200], 1400, temperature=0, ignore_eos=True)) == reference_greedy(
            folder, ids[:200].tolist(), 1400
        )


def scale_residual_stream(model, factor):
    """Scales everything that is added to the residual stream. The norms undo it, so the logits stay the same."""
    proto = onnx.load(model)
    weights = {tensor.name: tensor for tensor in proto.graph.initializer}
    producers = {name: node for node in proto.graph.node for name in node.output}
    for node in proto.graph.node:
        if not node.op_type.endswith("LayerNormalization"):
            continue
        writer = producers[node.input[1 if node.op_type.startswith("Skip") else 0]]
        name = writer.input[{"Gather": 0, "MatMul": 1}.get(writer.op_type, 2)]
        weights[name].CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights[name]) * factor, name))
    onnx.save(proto, model)


@pytest.mark.parametrize("precision", ["fp16", "int4"])
def test_activations_beyond_the_range_of_fp16(random_model, precision):
    folder, ids, factor = random_model(precision, tie_word_embeddings=False), random_ids(40), 2.0**15
    want = reference_logits(folder, ids, 35)
    scale_residual_stream(folder / "model.onnx", np.float16(factor))

    proto = onnx.load(folder / "model.onnx")
    stream = [node.output[3] for node in proto.graph.node if node.op_type.startswith("Skip") and node.output[3:]][-1]
    proto.graph.output.add(name=stream)
    largest = np.abs(Decoder(ort_cl.InferenceSession(proto.SerializeToString()), folder).feed([ids])[stream]).max()
    assert largest > 10_000
    with ort_cl.Generator(folder) as generator:
        assert_matches(generator.logits(ids[:36], ids[36:]), want, MODEL_TOLERANCE[precision])


def test_real_weights_choose_onnx_runtimes_tokens(smollm2, tmp_path):
    folder = convert(smollm2, tmp_path / "onnx", "fp32").parent
    with ort_cl.Generator(folder) as generator:
        prompt = generator.tokenizer.encode([{"role": "user", "content": "Why is the sky blue?"}])
        got = list(generator.tokens(prompt, 64, temperature=0, ignore_eos=True))
    assert got == reference_greedy(folder, list(prompt), 64)
