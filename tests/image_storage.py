"""storage=image gives the results of buffers, from few images that are made once. Run by scripts/test-devices."""

import numpy as np
import pytest

import ort_cl
from decoding import GENAI_FORMS, Decoder
from graphs import assert_all_match, reference
from image_memory import LRUCache, mobilenet_v2, random_sizes, replay, resnet50, runs
from matching import FP16_MODEL, FP32_MODEL
from test_models import MODELS

BUFFERS, IMAGES = {"storage": "buffer"}, {"storage": "image"}
NARROW_IMAGES = {**IMAGES, "limits": "image_width=256"}
FORMS = [
    *(f"converted_qwen2_{kind}" for kind in ("fp16", "int8", "q4", "q4f16")),
    *GENAI_FORMS,
    *("opset23_qwen2", "optimum_llama", "optimum_qwen2"),
]


def load(path, options):
    return ort_cl.InferenceSession(path, provider_options=[options])


@pytest.fixture(autouse=True)
def _no_kernel_gives_way(capfd):
    yield
    assert "slower kernels" not in capfd.readouterr().err


@pytest.mark.parametrize("name", MODELS)
def test_public_model(shared, name):
    path = shared / "models" / name / "model.onnx"
    theirs = reference(path)
    for options in IMAGES, NARROW_IMAGES:
        ours = load(path, options)
        for inputs in MODELS[name](np.random.default_rng(0)):
            feeds = {value.name: array for value, array in zip(theirs.get_inputs(), inputs, strict=True)}
            assert_all_match(ours.run(None, feeds), theirs.run(None, feeds), FP32_MODEL)
        assert ours.stats()["image_tensors"] > 0


@pytest.mark.parametrize("form", FORMS)
def test_language_model(shared, form):
    folder = shared / "llm" / form
    sessions = [load(folder / "model.onnx", options) for options in (IMAGES, BUFFERS)]
    decoders = [Decoder(session, folder) for session in sessions]
    for ids in [list(range(3, 22))], [[7]]:
        got, want = (list(decoder.feed(ids).values()) for decoder in decoders)
        assert_all_match(got, want, FP32_MODEL if "fp32" in form or "optimum" in form else FP16_MODEL)
    assert [session.stats()["image_tensors"] > 0 for session in sessions] == [True, False]


@pytest.mark.parametrize("name", ["yunet", "ultraface"])
def test_nearly_all_activations_are_images_and_none_is_converted(shared, name):
    def profile(options):
        session = load(shared / "models" / name / "model.onnx", {**options, "profile": True})
        feeds = {session.get_inputs()[0].name: MODELS[name](np.random.default_rng(0))[0][0]}
        session.run(None, feeds)
        before = session.stats()["allocations"]
        session.run(None, feeds)
        assert session.stats()["allocations"] == before
        return session.stats()["kernels"]

    kernels = profile(IMAGES)
    made = [tensor for kernel in kernels for tensor in kernel["tensors"] if tensor["written"]]
    inner = [tensor for tensor in made if tensor["home"] == "scratch"]
    images = [tensor for tensor in inner if "image" in tensor]
    print(f"{len(images)} of {len(inner)} activations are images")
    assert sum(tensor["bytes"] for tensor in images) >= 0.95 * sum(tensor["bytes"] for tensor in inner)
    assert len(kernels) <= len(profile(BUFFERS))


@pytest.mark.parametrize("model", [resnet50(thinning=8), mobilenet_v2(thinning=2)], ids=["resnet50", "mobilenet_v2"])
def test_memory_is_near_the_peak_of_live_tensors_and_levels_off(model):
    live, history = LRUCache(capacity=0), []
    for stats in runs(model, random_sizes(100, 72, 128)):
        replay(stats["kernels"], live)
        assert live.peak <= stats["image_bytes"] <= 1.3 * live.peak
        history.append(stats["allocations"])
    assert len(set(history)) <= 10
