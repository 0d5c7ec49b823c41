"""Real models and known faults, standalone and wholly on the plugin, against ONNX Runtime's CPU provider."""

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import ort_cl
from conftest import unavailable
from graphs import assert_all_match, reference
from matching import FP32_MODEL, INT8_MODEL
from public_models import MODELS, noise
from resnet18 import resnet18

CASES = [
    "argmax_all_negative_infinity",
    "average_pool_ceil_end_pad",
    "attention_fill_after_padding",
    "attention_hidden_keys_are_nan",
    "fp16_attention_overflow",
    "fp16_equals_its_maximum",
    "fp16_int4_accumulation",
    "fp16_layer_norm_overflow",
    "integer_mean_overflow",
    "loop_of_no_steps",
    "matmul_empty_inner",
    "resize_nearest_tie",
    "tanh_large",
]


def on_plugin(path):
    ort_cl.register()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "OpenCLExecutionProvider"]
    options.add_provider_for_devices(devices, {})
    return onnxruntime.InferenceSession(path, options, enable_fallback=False)


def standalone(path):
    return ort_cl.InferenceSession(path, provider_options=[{"host_evaluation": False}])


@pytest.fixture(params=[standalone, on_plugin])
def load(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def download(repository, file):
    try:
        return hf_hub_download(repository, file)
    except OSError as error:
        return unavailable(f"{repository} can't be downloaded: {error}")


def check(load, path, runs, tolerance=FP32_MODEL):
    ours, theirs = load(path), reference(path)
    for feeds in runs:
        assert_all_match(ours.run(None, feeds), theirs.run(None, feeds), tolerance)
    return ours


@pytest.mark.parametrize("name", MODELS)
def test_public_model(load, shared, rng, name):
    path = shared / "models" / name / "model.onnx"
    names = [value.name for value in reference(path).get_inputs()]
    check(load, path, [dict(zip(names, inputs, strict=True)) for inputs in MODELS[name](rng)])


@pytest.mark.parametrize("name", CASES)
def test_case_that_other_runtimes_got_wrong(load, shared, name):
    def tensors(pattern):
        files = sorted((shared / "cases" / name / "test_data_set_0").glob(pattern))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    session = load(shared / "cases" / name / "model.onnx")
    feeds = dict(zip((value.name for value in session.get_inputs()), tensors("input_*"), strict=True))
    assert_all_match(session.run(None, feeds), tensors("output_*"))


@pytest.mark.parametrize(("file", "tolerance"), [("model", FP32_MODEL), ("model_quantized", INT8_MODEL)])
def test_minilm(load, rng, file, tolerance):
    def feeds(batch, length):
        ids, mask = rng.integers(1000, 20000, (batch, length)), np.arange(length) < length - np.arange(batch)[:, None]
        return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}

    path = download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    session = check(load, path, [feeds(2, 9), feeds(3, 14)], tolerance)
    assert load is on_plugin or session.stats()["launches"] <= 100


@pytest.mark.long
def test_piper_voice_without_noise(load, rng):
    def feeds(length):
        phonemes, scales = rng.integers(1, 120, (1, length)), np.array([0, 1, 0], np.float32)
        return {"input": phonemes, "input_lengths": np.array([length]), "scales": scales}

    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    check(load, path, [feeds(11), feeds(14)])


def test_resnet18(load, rng):
    model = resnet18(download("timm/resnet18.a1_in1k", "model.safetensors")).SerializeToString()
    check(load, model, [{"image": noise(rng, 1, 3, 224, 224)}])


@pytest.mark.long
def test_whisper_encoder(load, rng):
    check(
        load, download("Xenova/whisper-tiny", "onnx/encoder_model.onnx"), [{"input_features": noise(rng, 1, 80, 3000)}]
    )


@pytest.mark.long
def test_whisper_decoder_with_and_without_its_cache(load, rng):
    path = download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx")

    def feeds(tokens, past, audio):
        caches = {
            value.name: noise(rng, 1, 6, past if "decoder" in value.name else audio, 64)
            for value in reference(path).get_inputs()
            if value.name.startswith("past")
        }
        inputs = {"input_ids": np.array([tokens]), "encoder_hidden_states": noise(rng, 1, 50, 384)}
        return {**inputs, **caches, "use_cache_branch": np.array([past > 0])}

    check(load, path, [feeds([50258, 50259, 50359], 0, 0), feeds([50363], 3, 50)])


def test_many_image_sizes_build_few_programs_and_reuse_memory(shared, rng):
    path = shared / "models" / "yunet" / "model.onnx"
    session, theirs = ort_cl.InferenceSession(path, provider_options=[{"cache_dir": ""}]), reference(path)
    sizes = [(32 * rows, 32 * columns) for rows in range(2, 7) for columns in range(2, 12)]
    history = []
    for size in rng.permutation(sizes):
        feeds = {"input": 255 * abs(noise(rng, 1, 3, *size))}
        assert_all_match(session.run(None, feeds), theirs.run(None, feeds), FP32_MODEL)
        history.append(session.stats())
    assert history[-1]["programs_built"] == history[4]["programs_built"]

    largest = ort_cl.InferenceSession(path)
    largest.run(None, {"input": noise(rng, 1, 3, *max(sizes))})
    assert history[-1]["device_bytes"] <= 1.5 * largest.stats()["device_bytes"]
    assert history[-1]["allocations"] <= history[0]["allocations"] + len(sizes) // 5
