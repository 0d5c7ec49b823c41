"""The converter, judged by stock ONNX Runtime against PyTorch's logits and ONNX Runtime's own builder."""

import json
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

from decoding import Decoder, reference_session
from matching import FP16_MODEL, FP32_MODEL, MODEL_TOLERANCE, assert_matches
from ort_cl.convert import convert, external_data
from reference import Reference


def ort_logits(model, ids):
    return Decoder(reference_session(model), model.parent).feed(ids)["logits"].astype(np.float32)


def initializers(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(model).graph.initializer}


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


@pytest.fixture
def pytorch(shared):
    return np.load(shared / "llm/reference_logits.npz")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_reproduces_pytorch(shared, pytorch, tmp_path, family, precision):
    model = convert(shared / f"llm/checkpoint_{family}", tmp_path / "out", precision)
    ids, want, tolerance = pytorch["input_ids"], pytorch[family], MODEL_TOLERANCE[precision]
    assert_matches(ort_logits(model, ids), want, tolerance)
    assert_matches(Reference(model.parent).logits(ids[0], ids.size), want[0], tolerance, "the benchmark's reference")


@pytest.mark.parametrize(("precision", "form"), [("fp32", "fp32_cpu"), ("fp16", "fp16_cuda"), ("int4", "int4_cuda")])
def test_has_the_operators_of_onnx_runtimes_builder(shared, tmp_path, precision, form):
    def operators(model):
        return sorted((node.domain, node.op_type) for node in onnx.load(model).graph.node)

    model = convert(shared / "llm/checkpoint_qwen2", tmp_path / "out", precision)
    assert operators(model) == operators(shared / f"llm/genai_qwen2_{form}/model.onnx")


@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_int4_loses_no_more_than_onnx_runtimes_builder(shared, pytorch, tmp_path, family):
    model = convert(shared / f"llm/checkpoint_{family}", tmp_path / "out", "int4")
    ids = pytorch["input_ids"]
    ours, theirs = ort_logits(model, ids), ort_logits(shared / f"llm/genai_{family}_int4_webgpu/model.onnx", ids)
    assert np.linalg.norm(ours - pytorch[family]) <= 1.05 * np.linalg.norm(theirs - pytorch[family])
    assert_matches(Reference(model.parent).logits(ids[0], ids.size), ours[0], FP16_MODEL, "the benchmark's reference")


def test_reads_bf16_shards(checkpoint, tmp_path):
    tensors = {name: t.astype(ml_dtypes.bfloat16) for name, t in load_file(checkpoint / "model.safetensors").items()}
    save_file({name: t.astype(np.float32) for name, t in tensors.items()}, checkpoint / "model.safetensors")
    want = initializers(convert(checkpoint, tmp_path / "whole", "fp32"))

    (checkpoint / "model.safetensors").unlink()
    files = {name: f"model-{i % 3}.safetensors" for i, name in enumerate(sorted(tensors))}
    for file in set(files.values()):
        save_file({name: t for name, t in tensors.items() if files[name] == file}, checkpoint / file)
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    np.testing.assert_equal(initializers(convert(checkpoint, tmp_path / "sharded", "fp32")), want)


def test_layout(checkpoint, pytorch, tmp_path, monkeypatch):
    monkeypatch.setattr(external_data, "_FILE_BYTES", 100_000)
    path = convert(checkpoint, tmp_path / "out", "fp32")
    model = onnx.load(path, load_external_data=False)
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in model.graph.initializer]
    assert all(int(place["offset"]) % 4096 == 0 for place in places)
    assert len({place["location"] for place in places}) > 1
    assert sum(320 in tensor.dims for tensor in model.graph.initializer) == 1, "tied embeddings are stored once"
    assert "ort_cl.format_version" in {entry.key for entry in model.metadata_props}
    assert (path.parent / "tokenizer.json").read_bytes() == (checkpoint / "tokenizer.json").read_bytes()
    described = json.loads((path.parent / "genai_config.json").read_text())["model"]
    assert (described["eos_token_id"], described["context_length"], described["decoder"]["head_size"]) == (257, 256, 16)
    assert_matches(ort_logits(path, pytorch["input_ids"]), pytorch["qwen2"], FP32_MODEL)


def test_holds_about_one_tensor(smollm2, tmp_path):
    tracemalloc.start()
    try:
        convert(smollm2, tmp_path / "out", "fp16")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    largest = 49152 * 576 * 2
    assert peak < 1.5 * largest


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2', and only llama and qwen2"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"hidden_size": "64"}, "hidden_size is '64', want a positive integer"),
        ({"use_sliding_window": True}, "only full attention"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "supported types"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "needs the key 'factor'"),
        ({"intermediate_size": 96}, r"gate_proj.weight' is F32 \[128, 64\], but config.json implies .* \[96, 64\]"),
        ({"num_hidden_layers": 3}, "has no tensor 'model.layers.2"),
    ],
)
def test_a_failure_says_why_and_leaves_nothing(checkpoint, tmp_path, config, message):
    edit_config(checkpoint, **config)
    with pytest.raises(ValueError, match=message):
        convert(checkpoint, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [checkpoint]


def test_refuses_bad_weights(checkpoint, tmp_path):
    file = checkpoint / "model.safetensors"
    tensors = load_file(file)
    save_file(tensors | {"model.norm.weight": np.full(64, 1e6, np.float32)}, file)
    with pytest.raises(ValueError, match=r"model\.norm\.weight: .* not finite in float16; use --precision fp32"):
        convert(checkpoint, tmp_path / "out", "fp16")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        convert(checkpoint, tmp_path / "out")


def test_never_overwrites(checkpoint):
    with pytest.raises(FileExistsError, match="already exists"):
        convert(checkpoint, checkpoint)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int4"])
def test_random_weights(random_model, precision):
    deep_folder = random_model(precision, num_hidden_layers=32, tie_word_embeddings=False)
    deep = initializers(deep_folder / "model.onnx")
    shallow = initializers(random_model(precision, tie_word_embeddings=False) / "model.onnx")
    np.testing.assert_equal({name: deep[name] for name in shallow}, shallow)
    assert len({tensor.tobytes() for tensor in deep.values()}) == len(deep), "every tensor is its own"
    reseeded = initializers(random_model(precision, seed=1) / "model.onnx")
    assert not np.array_equal(reseeded["model.norm.weight"], shallow["model.norm.weight"])

    ids, reference = np.arange(40), Reference(deep_folder)
    logits = reference.logits(ids, ids.size)
    assert 0.5 < logits.std() < 2
    assert 1 < reference.peak_activation < 100
    assert_matches(logits, ort_logits(deep_folder / "model.onnx", ids[None])[0], MODEL_TOLERANCE[precision])
