"""Experts and hybrids where they meet the rest of the product, and the configs that are refused."""

import itertools
import json
import re
import time

import numpy as np
import pytest
import tokenizers
import transformers
from safetensors.numpy import save_file

import ort_cl
from checkpoints import pack_checkpoint
from graphs import reference
from matching import FP32_MODEL, assert_matches
from originals import COMMON, FAMILIES, IDS, PROMPT, logits_in, logits_of, make_model
from ort_cl import errors
from ort_cl.convert import convert
from ort_cl.text.grammar import Guide


@pytest.mark.parametrize("layout", ["awq", "compressed-tensors"])
def test_experts_that_are_already_quantised(tmp_path, layout):
    model, packed, plain = make_model("qwen3_moe"), tmp_path / "packed", tmp_path / "plain"
    for folder in packed, plain:
        model.save_pretrained(folder)
    save_file(pack_checkpoint(packed, layout, np.random.default_rng(0)), plain / "model.safetensors", {"format": "pt"})
    want = logits_of(transformers.AutoModelForCausalLM.from_pretrained(plain), IDS[:3], 3)
    with ort_cl.Generator(packed, precision="fp32") as generator:
        assert_matches(generator.logits(IDS[:3]), want, FP32_MODEL)


def test_experts_with_reordered_columns_are_refused(tmp_path):
    make_model("qwen3_moe").save_pretrained(tmp_path)
    pack_checkpoint(tmp_path, "gptq", np.random.default_rng(0))
    with pytest.raises(errors.NotImplemented, match=r"experts\.0\.gate_proj.*desc_act"):
        ort_cl.Generator(tmp_path).logits(IDS)


def assert_greedy(model, prompt, answer, allowed=slice(None)):
    want = logits_of(model, [*prompt, *answer[:-1]], len(prompt))
    assert_matches(want[range(len(answer)), answer], want[:, allowed].max(axis=1), FP32_MODEL, "the chosen logits")


def test_more_requests_than_a_hybrid_has_slots(tmp_path):
    model = make_model("qwen3_5_text")
    model.save_pretrained(tmp_path)
    prompts = [IDS[i : i + PROMPT] for i in range(8)]
    with ort_cl.Generator(tmp_path, {"memory_limit": "6M"}, precision="fp32") as generator:
        answers = [list(answer) for answer in generator.batch(prompts, 12, ignore_eos=True).answers]
        assert generator.stats()["steps"] >= 2 * 12
    for prompt, answer in zip(prompts, answers, strict=True):
        assert_greedy(model, prompt, answer)


@pytest.mark.parametrize("family", ["lfm2", "qwen3_5_text"])
def test_a_hybrid_follows_a_schema_when_its_masks_come_late(tmp_path, monkeypatch, family):
    """A step that ran ahead of its mask would be taken back, which recurrent state can't be."""
    model, letters = make_model(family), sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    model.save_pretrained(tmp_path)
    names = ["<p>", "<s>", "</s>", *letters]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({name: i for i, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = tokenizers.pre_tokenizers.ByteLevel(), tokenizers.decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(tmp_path)
    mask, delays = Guide.mask, itertools.cycle([0, 0, 0.1])
    monkeypatch.setattr(Guide, "mask", lambda guide: time.sleep(next(delays)) or mask(guide))
    with ort_cl.Generator(tmp_path, precision="fp32") as generator:
        beside = generator.tokens(IDS[:3], 30, ignore_eos=True)
        answer = list(generator.tokens(IDS[:PROMPT], 30, json_schema={"type": "string", "pattern": "^[a-z]{20}$"}))
        assert_greedy(model, IDS[:3], list(beside))
    assert re.fullmatch('"[a-z]{20}"', "".join(names[token] for token in answer))
    allowed = [i for i, name in enumerate(names) if re.fullmatch("[a-z]", name)]
    assert_greedy(model, [*IDS[:PROMPT], answer[0]], answer[1:-1], allowed)


def test_a_hybrid_takes_no_draft_model(tmp_path):
    make_model("lfm2").save_pretrained(tmp_path)
    with pytest.raises(errors.InvalidArgument, match="leave the draft model out"):
        ort_cl.Generator(tmp_path, draft=tmp_path).logits(IDS)


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("gpt_oss", {"swiglu_alpha": 5.0}),
        ("qwen3", {"partial_rotary_factor": 0.5}),
        ("gemma3_text", {"attn_logit_softcapping": 1.0}),
    ],
)
def test_a_rare_key_means_what_it_does_to_transformers(tmp_path, family, change):
    model = make_model(family, **change)
    model.save_pretrained(tmp_path)
    converted = convert(tmp_path, tmp_path / "converted", "fp32")
    got = logits_in(reference(converted), converted.parent, len(IDS))
    assert_matches(got, logits_of(model, IDS, len(IDS)), FP32_MODEL)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("mixtral", {"model_type": "deepseek_v3"}, 'model_type is "deepseek_v3"'),
        ("mixtral", {"hidden_act": "gelu_new"}, "hidden_act"),
        ("mixtral", {"num_experts_per_tok": 9}, "num_experts_per_tok is 9"),
        ("mixtral", {"quantization_config": {"quant_method": "mxfp4"}}, "only for gpt_oss"),
        ("gemma2", {"hidden_activation": "relu"}, "hidden_activation"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("lfm2", {"architectures": ["Lfm2BidirectionalModel"]}, "Lfm2BidirectionalModel"),
        ("llama", {"layer_types": ["conv", "full_attention"]}, 'layer_types has "conv"'),
        ("lfm2", {"layer_types": ["conv", "conv"]}, "layer_types has no full_attention"),
        ("qwen3_5_text", {"attn_output_gate": False}, "attn_output_gate"),
        ("qwen3_5_text", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("qwen3_5_text", {"layer_types": ["sliding_attention", "full_attention"]}, '"sliding_attention"'),
        ("phi3", {"rope_scaling": {"type": "longrope", "short_factor": [1] * 24}}, "long_factor"),
    ],
)
def test_a_config_is_refused_by_name(tmp_path, family, change, message):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family} | COMMON | FAMILIES[family] | change))
    with pytest.raises(errors.Error, match=message):
        convert(tmp_path, tmp_path / "out", random_weights=True)
