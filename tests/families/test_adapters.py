"""Adapters that PEFT saves give the logits that PEFT does, and those that can't be merged are refused."""

import numpy as np
import peft
import pytest
import torch
from safetensors.numpy import save_file

import ort_cl
from checkpoints import add_adapter
from matching import FP16_MODEL
from originals import VOCABULARY, assert_runs_as, make_model
from ort_cl import errors
from ort_cl.convert import convert

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
TIED, ATTENTION = {"tie_word_embeddings": True}, ["q_proj", "v_proj"]


def adapt(model, folder, vocabulary=None, **keys):
    """Saves model and a random adapter in folder, and returns the two as PEFT runs them."""
    model.save_pretrained(folder)
    if vocabulary:
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    model = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": ATTENTION} | keys))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * 0.1
    model.save_pretrained(folder, save_embedding_layers=True if vocabulary else "auto")
    return model.eval()


@pytest.mark.parametrize(
    ("family", "config", "keys"),
    [
        ("llama", {}, {"use_rslora": True, "bias": "all"}),
        ("llama", {}, {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {r"1\.self_attn\.q_proj": 20}}),
        ("llama", {}, {"target_modules": ["embed_tokens", "lm_head"]}),
        ("llama", TIED, {"target_modules": ["embed_tokens"]}),
        ("llama", TIED, {"target_modules": ["lm_head"]}),
        ("llama", TIED, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
        ("llama", TIED, {"modules_to_save": ["lm_head", "norm"]}),
        ("llama", TIED, {"modules_to_save": ["embed_tokens"]}),
        ("llama", TIED, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
        ("llama", TIED, {"vocabulary": VOCABULARY + 32}),
        ("llama", {}, {"vocabulary": VOCABULARY + 32, "modules_to_save": ["embed_tokens", "lm_head"]}),
        ("llama", TIED, {"vocabulary": VOCABULARY + 32, "modules_to_save": ["embed_tokens"]}),
        ("gemma2", {}, {"target_modules": ["embed_tokens", "o_proj"]}),
        ("gemma3_text", {"vision": True}, {}),
        *[(family, {}, {"target_modules": "all-linear"}) for family in ("phi3", "gpt2", "lfm2", "qwen3_5_text")],
    ],
    ids=str,
)
def test_an_adapter_is_merged(tmp_path, family, config, keys):
    model = adapt(make_model(family, **config), tmp_path, **keys)
    assert_runs_as(model, tmp_path)
    assert_runs_as(model, convert(tmp_path, tmp_path / "converted", "fp32"), None)


@pytest.mark.parametrize(
    ("family", "modules"), [("mixtral", ["w1", "w2", "w3"]), ("qwen3_moe", ["q_proj", "3.up_proj", "down_proj"])]
)
def test_an_adapter_changes_experts(tmp_path, family, modules):
    """PEFT names each expert's modules under transformers 4, so this adapter is written here."""
    model, adapted, whole = make_model(family), tmp_path / "adapted", tmp_path / "whole"
    model.save_pretrained(adapted)
    model.save_pretrained(whole)
    merged = add_adapter(adapted, adapted, np.random.default_rng(0), modules)
    save_file(merged, whole / "model.safetensors", {"format": "pt"})
    model = type(model).from_pretrained(whole)
    assert_runs_as(model, adapted)
    assert_runs_as(model, adapted, "fp16", FP16_MODEL)
    assert_runs_as(model, convert(adapted, tmp_path / "converted", "fp32"), None)


@pytest.mark.parametrize(
    ("family", "keys", "message"),
    [
        ("llama", {"use_dora": True}, "use_dora"),
        ("llama", {"init_lora_weights": "pissa"}, "init_lora_weights"),
        ("llama", {"lora_bias": True}, r"lora_B\.bias"),
        ("llama", {"trainable_token_indices": [3]}, "trainable_tokens"),
        ("mixtral", {"target_parameters": ["mlp.experts.down_proj"]}, "experts"),
    ],
    ids=str,
)
def test_an_adapter_is_refused_by_name(tmp_path, family, keys, message):
    adapt(make_model(family), tmp_path, **keys)
    with pytest.raises(errors.NotImplemented, match=message):
        ort_cl.Generator(tmp_path)
