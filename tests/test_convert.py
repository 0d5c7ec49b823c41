"""The converter, judged by stock ONNX Runtime against PyTorch's logits and ONNX Runtime's own builder."""

import json
import os
import shutil
import subprocess
import time
from pydoc_data.topics import topics

import ml_dtypes
import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import ort_cl
from checkpoints import edit_config
from command import command_line, ort_cl_command
from decoding import Decoder, reference_session
from matching import FP16_MODEL, FP32_MODEL, MODEL_TOLERANCE, assert_matches
from ort_cl import errors
from ort_cl.convert import convert
from ort_cl.text.tokenizer import Tokenizer
from reference import Reference


def ort_logits(model, ids):
    return Decoder(reference_session(model), model.parent).feed(ids)["logits"].astype(np.float32)


def initializers(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(model).graph.initializer}


@pytest.fixture
def pytorch(shared):
    return np.load(shared / "llm/reference_logits.npz")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_reproduces_pytorch(shared, pytorch, tmp_path, family, precision):
    model = convert(shared / f"llm/checkpoint_{family}", tmp_path / "out", precision)
    ids, want, tolerance = pytorch["input_ids"], pytorch[family], MODEL_TOLERANCE.get(precision, FP16_MODEL)
    assert_matches(ort_logits(model, ids), want, tolerance)
    assert_matches(Reference(model.parent).logits(ids[0], ids.size), want[0], tolerance, "the benchmark's reference")


@pytest.mark.parametrize(("precision", "form"), [("fp32", "fp32_cpu"), ("fp16", "fp16_cuda"), ("int4", "int4_cuda")])
def test_has_the_operators_of_onnx_runtimes_builder(shared, tmp_path, precision, form):
    def operators(model):
        return sorted((node.domain, node.op_type) for node in onnx.load(model).graph.node)

    model = convert(shared / "llm/checkpoint_qwen2", tmp_path / "out", precision, random_weights=True)
    assert operators(model) == operators(shared / f"llm/genai_qwen2_{form}/model.onnx")


@pytest.mark.parametrize(("precision", "share"), [("int4-plain", 1.05), ("int4", 0.85), ("int8", 0.07)])
@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_quantising_loses_less_than_onnx_runtimes_builder(shared, pytorch, tmp_path, family, precision, share):
    model = convert(shared / f"llm/checkpoint_{family}", tmp_path / "out", precision)
    ids = pytorch["input_ids"]
    ours, theirs = ort_logits(model, ids), ort_logits(shared / f"llm/genai_{family}_int4_webgpu/model.onnx", ids)
    assert np.linalg.norm(ours - pytorch[family]) <= share * np.linalg.norm(theirs - pytorch[family])
    assert_matches(Reference(model.parent).logits(ids[0], ids.size), ours[0], FP16_MODEL, "the benchmark's reference")


@pytest.mark.long
def test_a_real_model_survives_quantising(smollm2, tmp_path):
    (tmp_path / "text").write_text("\n".join(topics[name][:4000] for name in ("types", "import")))
    ids = Tokenizer(smollm2 / "model.safetensors").encode(topics["naming"])[:256]

    def predictions(name, *flags):
        ort_cl_command("convert", smollm2, tmp_path / name, *flags)
        likelihoods = np.exp(Reference(tmp_path / name).logits(ids, len(ids)).astype(np.float64))
        return likelihoods / likelihoods.sum(axis=1, keepdims=True)

    p = predictions("exact", "--precision=fp32")
    for name, flags, divergence, size in [
        ("int4", ["--precision=int4"], 0.15, 97e6),
        ("calibrated", ["--calibrate", tmp_path / "text"], 0.1, 97e6),
        ("int8", ["--precision=int8"], 0.002, 150e6),
    ]:
        assert (p * np.log(p / predictions(name, *flags))).sum(axis=1).mean() < divergence, name
        assert sum(file.stat().st_size for file in (tmp_path / name).iterdir()) < size, name


def test_yarn_is_kept_beside_rope_parameters(checkpoint, tmp_path):
    def cosines(name, **config):
        edit_config(checkpoint, **config)
        return initializers(convert(checkpoint, tmp_path / name, "fp32"))["cos_cache"]

    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
    want = cosines("old", rope_theta=5e5, rope_scaling=yarn, rope_parameters=None)
    assert want[0, 0] == pytest.approx(1 + 0.1 * np.log(4))
    plain = {"rope_type": "default", "rope_theta": 5e5}
    np.testing.assert_equal(cosines("both", rope_theta=None, rope_parameters=plain), want)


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


def test_a_conversion_keeps_the_default_length(checkpoint, tmp_path):
    (checkpoint / "generation_config.json").write_text('{"max_length": 9}')
    with ort_cl.Generator(convert(checkpoint, tmp_path / "out", "fp32")) as generator:
        assert len(list(generator.tokens([1, 2, 3], ignore_eos=True))) == 6


def test_layout(checkpoint, pytorch, tmp_path):
    path = convert(checkpoint, tmp_path / "out", "fp32")
    model = onnx.load(path, load_external_data=False)
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in model.graph.initializer]
    assert all(int(place["offset"]) % 4096 == 0 for place in places)
    assert sum(320 in tensor.dims for tensor in model.graph.initializer) == 1, "tied embeddings are stored once"
    assert "ort_cl.format_version" in {entry.key for entry in model.metadata_props}
    assert (path.parent / "tokenizer.json").read_bytes() == (checkpoint / "tokenizer.json").read_bytes()
    described = json.loads((path.parent / "genai_config.json").read_text())["model"]
    assert (described["eos_token_id"], described["context_length"], described["decoder"]["head_size"]) == (257, 256, 16)
    assert_matches(ort_logits(path, pytorch["input_ids"]), pytorch["qwen2"], FP32_MODEL)


def conversions(cache):
    return sorted((cache / "models").iterdir())


def quantise(checkpoint, cache):
    ort_cl.Generator(checkpoint, {"cache_dir": cache}, precision="int8").close()
    (folder,) = conversions(cache)
    return folder, initializers(folder / "model.onnx")["model.norm.weight"]


def test_the_cache_holds_one_conversion_of_the_present_weights(checkpoint, tmp_path):
    cache, file = tmp_path / "cache", checkpoint / "model.safetensors"
    folder, gains = quantise(checkpoint, cache)
    made = (folder / "model.onnx").stat().st_mtime_ns
    (checkpoint / "config.json").touch()
    assert (quantise(checkpoint, cache)[0] / "model.onnx").stat().st_mtime_ns == made

    before, tensors = file.stat(), load_file(file)
    gain = tensors["model.norm.weight"]
    file.write_bytes(file.read_bytes().replace(gain.tobytes(), (-gain).tobytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_equal(quantise(checkpoint, cache)[1], -gains)


def test_quantising_with_no_cache_writes_nothing(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    ort_cl.Generator(checkpoint, {"cache_dir": ""}, precision="int8").close()
    assert list(tmp_path.iterdir()) == [checkpoint]


@pytest.fixture
def converting(smollm2, tmp_path):
    """A command that has begun to write a conversion of the folder copy into the cache, and takes seconds more."""
    copy = shutil.copytree(smollm2, tmp_path / "copy")
    line = command_line(["generate", copy, "Hi", "--precision=int4", "-o", f"cache_dir={tmp_path / 'cache'}"])
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.rglob("model.onnx.data")):
            assert process.poll() is None
            time.sleep(0.01)
        yield process
        process.kill()


def test_a_conversion_that_is_killed_leaves_nothing_for_long(converting, checkpoint, tmp_path):
    converting.kill()
    converting.wait()
    assert not list(tmp_path.rglob("*.onnx"))
    quantise(checkpoint, tmp_path / "cache")


@pytest.mark.long
def test_a_checkpoint_that_is_replaced_meanwhile_is_not_mixed(converting, tmp_path):
    shutil.copyfile(tmp_path / "copy/model.safetensors", tmp_path / "new")
    (tmp_path / "new").rename(tmp_path / "copy/model.safetensors")
    assert "was changed while it was being converted" in converting.communicate()[1]
    assert conversions(tmp_path / "cache") == []


def test_a_place_that_cannot_be_written_is_named(checkpoint, tmp_path):
    (tmp_path / "file").touch()
    message = ort_cl_command("convert", checkpoint, tmp_path / "file/out", status=1).stderr
    assert f"{tmp_path / 'file'}: not a directory; make that a folder that can be written" in message


def test_fills_an_empty_folder_in_place(checkpoint, tmp_path):
    (out := tmp_path / "out").mkdir()
    inode = out.stat().st_ino
    assert convert(checkpoint, out).is_file()
    assert (out.stat().st_ino, list(out.glob(".*"))) == (inode, [])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "mamba"}, 'model_type is "mamba", and the supported families are'),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"hidden_size": "64"}, "hidden_size is a JSON string"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quant_method fp8"),
        ({"rope_scaling": {"rope_type": "other"}}, "supported types"),
        ({"rope_scaling": {"rope_type": "llama3"}}, 'needs the key "factor"'),
        ({"intermediate_size": 96}, r'gate_proj.weight" is F32 \[128 64\], but the configuration implies .* \[96 64\]'),
        ({"num_hidden_layers": 3, "layer_types": None}, 'has no tensor "model.layers.2'),
    ],
)
def test_a_failure_says_why_and_leaves_nothing(checkpoint, tmp_path, config, message):
    edit_config(checkpoint, **config)
    with pytest.raises(errors.Error, match=message):
        convert(checkpoint, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [checkpoint]


def test_refuses_bad_weights(checkpoint, tmp_path):
    file = checkpoint / "model.safetensors"
    tensors = load_file(file)
    save_file(tensors | {"model.norm.weight": np.full(64, 1e6, np.float32)}, file)
    with pytest.raises(
        errors.InvalidArgument, match=r"model\.norm\.weight .* not finite in float16; use the precision"
    ):
        convert(checkpoint, tmp_path / "out", "fp16")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(errors.InvalidProtobuf, match="the file is truncated"):
        convert(checkpoint, tmp_path / "out")


def test_never_overwrites(checkpoint):
    with pytest.raises(errors.InvalidArgument, match="already exists"):
        convert(checkpoint, checkpoint)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int4", "int4-mixed", "int8"])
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
    assert_matches(
        logits, ort_logits(deep_folder / "model.onnx", ids[None])[0], MODEL_TOLERANCE.get(precision, FP16_MODEL)
    )


@pytest.mark.parametrize(("size", "warns"), [(24, True), (32, False)])
def test_warns_of_heads_that_stock_onnx_runtime_refuses(checkpoint, tmp_path, capfd, size, warns):
    edit_config(checkpoint, head_dim=size)
    convert(checkpoint, tmp_path / "out", random_weights=True)
    assert (f"has heads of {size} elements" in capfd.readouterr().err) == warns
