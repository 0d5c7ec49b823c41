"""Each family gives transformers' logits, from a prompt to past its window: where it lies, converted, and as GGUF."""

from unittest import mock

import gguf
import numpy as np
import pytest
import tokenizers
import transformers
from safetensors.numpy import load_file, save_file

import ort_cl
from as_gguf import write_as_gguf
from checkpoints import edit_config
from graphs import reference
from matching import FP16_MODEL, FP32_MODEL, INT8_MODEL, assert_matches
from originals import (
    FAMILIES,
    IDS,
    LONG,
    VOCABULARY,
    WITH_VISION,
    YARN,
    assert_runs_as,
    logits_in,
    logits_of,
    make_model,
    save_as_mxfp4,
)
from ort_cl.convert import convert

MIXED = ["mixtral", "qwen3_moe", "gpt_oss", "lfm2", "qwen3_5_text"]
# GGUF files can't say these.
AS_GGUF_HAS_IT = {
    "llama": {"rope_scaling": None},
    "mistral": {"sliding_window": None},
    "mixtral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False},
    "qwen3_moe": {"mlp_only_layers": [], "norm_topk_prob": True},
    "gemma2": {"query_pre_attn_scalar": 256},
    "gemma3_text": {"query_pre_attn_scalar": 256, "layer_types": None},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_alone_and_beside_other_streams(tmp_path, family):
    model = make_model(family)
    model.save_pretrained(tmp_path)
    assert_runs_as(model, tmp_path)

    prompts, new = [IDS[:1], IDS[3:21], IDS[::-1][:25]], 6
    with ort_cl.Generator(tmp_path, precision="fp32", speculate=0) as generator:
        answers = [list(answer) for answer in generator.batch(prompts, new, ignore_eos=True).answers]
        assert generator.stats()["steps"] < 2 * new
    for prompt, answer in zip(prompts, answers, strict=True):
        want = logits_of(model, [*prompt, *answer[:-1]], len(prompt))
        assert_matches(want[range(new), answer], want.max(axis=1), FP32_MODEL, "the chosen tokens' logits")


@pytest.mark.parametrize("family", FAMILIES)
def test_converted(tmp_path, family):
    model = make_model(family)
    model.save_pretrained(tmp_path)
    converted = convert(tmp_path, tmp_path / "converted", "fp32")
    assert_runs_as(model, converted, None)
    assert_matches(
        logits_in(reference(converted), converted.parent, len(IDS)), logits_of(model, IDS, len(IDS)), FP32_MODEL
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_gguf(tmp_path, family):
    model = make_model(family, **AS_GGUF_HAS_IT.get(family, {}))
    assert_runs_as(model, write_as_gguf(model, tmp_path / "model.gguf", "MXFP4" if family == "gpt_oss" else None))


def test_gemma_3s_gguf_with_no_window(tmp_path):
    model = make_model("gemma3_text", query_pre_attn_scalar=256, layer_types=["full_attention"] * 2)
    with mock.patch.object(gguf.GGUFWriter, "add_sliding_window"):
        assert_runs_as(model, write_as_gguf(model, tmp_path / "model.gguf"))


def test_gemma_3s_residual_stream_fits_float16_in_onnx_runtime(tmp_path):
    model, peaks = make_model("gemma3_text"), []
    for layer in model.model.layers:
        layer.post_feedforward_layernorm.weight.data[:] = 30_000
    model.model.norm.register_forward_pre_hook(lambda _, given: peaks.append(float(given[0].detach().abs().max())))
    model.save_pretrained(tmp_path)
    converted, want = convert(tmp_path, tmp_path / "converted", "fp16"), logits_of(model, IDS, len(IDS))
    assert max(peaks) > 65_504
    assert_matches(logits_in(reference(converted), converted.parent, len(IDS)), want, FP16_MODEL)
    assert_runs_as(model, converted, None, FP16_MODEL)


@pytest.mark.parametrize("family", ["lfm2", "qwen3_5_text"])
def test_calibrating_a_hybrid(tmp_path, family):
    model = make_model(family)
    model.save_pretrained(tmp_path)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(i): i for i in range(VOCABULARY)}, "0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.save(str(tmp_path / "tokenizer.json"))

    def error(name, text):
        with ort_cl.Generator(convert(tmp_path, tmp_path / name, "int4", calibration=text)) as generator:
            return np.linalg.norm(generator.logits(IDS[:1], IDS[1:]) - logits_of(model, IDS, 1))

    assert error("calibrated", " ".join(map(str, IDS))) < error("plain", None)


@pytest.mark.parametrize("keys", [{"attn_factor": 0.8}, {"truncate": False, "beta_fast": 4.0}], ids=str)
def test_gguf_with_yarn(tmp_path, keys):
    model = make_model("qwen3", rope_scaling=YARN | keys)
    assert_runs_as(model, write_as_gguf(model, tmp_path / "model.gguf"))


@pytest.mark.parametrize("family", ["qwen2", "qwen3_5_text"])
def test_gguf_with_joined_projections(tmp_path, family):
    model = make_model(family, **AS_GGUF_HAS_IT.get(family, {}))
    assert_runs_as(model, write_as_gguf(model, tmp_path / "model.gguf", joined=True))


@pytest.mark.parametrize("family", WITH_VISION)
def test_the_text_half_of_a_model_with_vision(tmp_path, family):
    model = make_model(family, vision=True)
    model.save_pretrained(tmp_path)
    assert_runs_as(model, tmp_path)


def test_a_hybrid_as_mlx_saves_it(tmp_path):
    model = make_model("qwen3_5_text")
    model.save_pretrained(tmp_path)
    tensors = load_file(file := tmp_path / "model.safetensors")
    for name, values in tensors.items():
        if name.endswith("conv1d.weight"):
            tensors[name] = values.swapaxes(1, 2).copy()
        elif name.endswith("norm.weight") and "linear_attn" not in name:
            tensors[name] = values + 1
    save_file(tensors, file, {"format": "mlx"})
    assert_runs_as(model, tmp_path)


def test_yarn_lengthens_the_context(tmp_path):
    model = make_model("llama", max_position_embeddings=32)
    model.save_pretrained(tmp_path)
    assert len(IDS) > 32
    assert_runs_as(model, tmp_path)


def test_longrope_under_its_first_name(tmp_path):
    model = make_model("phi3")
    model.save_pretrained(tmp_path)
    edit_config(tmp_path, rope_parameters=None, rope_scaling=LONG | {"type": "yarn"}, partial_rotary_factor=0.5)
    assert_runs_as(model, tmp_path)


@pytest.mark.parametrize("embedding_too", [False, True])
def test_a_tied_checkpoint_that_holds_a_head(tmp_path, embedding_too):
    make_model("llama", tie_word_embeddings=True).save_pretrained(tmp_path)
    tensors = load_file(file := tmp_path / "model.safetensors")
    tensors["lm_head.weight"] = -tensors["model.embed_tokens.weight"]
    if not embedding_too:
        del tensors["model.embed_tokens.weight"]
    save_file(tensors, file, {"format": "pt"})
    assert_runs_as(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), tmp_path)


def test_experts_that_are_saved_as_one_tensor(tmp_path):
    model = make_model("mixtral")
    model.save_pretrained(tmp_path, save_original_format=False)
    assert_runs_as(model, tmp_path)
    assert_runs_as(model, convert(tmp_path, tmp_path / "converted", "fp32"), None)


def test_mxfp4_experts(tmp_path):
    model = make_model("gpt_oss")
    save_as_mxfp4(model, tmp_path)
    assert_runs_as(model, tmp_path)
    assert_runs_as(model, convert(tmp_path, tmp_path / "converted", "fp32"), None)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", FP16_MODEL), ("bf16", INT8_MODEL), ("int8", INT8_MODEL)])
@pytest.mark.parametrize("family", ["qwen3_moe", "qwen3_5_text"])
def test_other_precisions(tmp_path, family, precision, tolerance):
    # With every expert chosen, rounding can't change the choice.
    model = make_model(family, **{"num_experts": 3} if family == "qwen3_moe" else {})
    model.save_pretrained(tmp_path)
    assert_runs_as(model, tmp_path, precision, tolerance)


def test_int4_experts_run_as_in_onnxruntime(tmp_path):
    make_model("qwen3_moe", num_experts=3).save_pretrained(tmp_path)
    converted = convert(tmp_path, tmp_path / "converted", "int4")
    with ort_cl.Generator(converted) as generator:
        assert_matches(generator.logits(IDS), logits_in(reference(converted), converted.parent, len(IDS)), FP16_MODEL)


@pytest.mark.parametrize("family", ["lfm2", "qwen3_5_text"])
def test_a_hybrid_goes_on_from_where_a_prompt_or_an_answer_ended(tmp_path, family):
    model, rng = make_model(family), np.random.default_rng(1)
    model.save_pretrained(tmp_path)
    first, more = rng.integers(VOCABULARY, size=37).tolist(), rng.integers(VOCABULARY, size=20).tolist()
    with ort_cl.Generator(tmp_path, precision="fp32") as generator:
        answer = list(generator.tokens(first, 30, ignore_eos=True))
        for prompt, reused in (first, 32), (first + answer + more, 64), (first[:33] + more, 32), (first[:31] + more, 0):
            before = generator.stats()["tokens_reused"]
            tokens = list(generator.tokens(prompt, 3, ignore_eos=True))
            assert generator.stats()["tokens_reused"] - before == reused
            want = logits_of(model, prompt + tokens[:-1], len(prompt))
            assert_matches(want[range(3), tokens], want.max(axis=1), FP32_MODEL, "the chosen tokens' logits")
