"""A tiny checkpoint of each family, with its real head size, gives transformers' logits where it lies and converted."""

import numpy as np
import pytest
import torch
import transformers

import ort_cl
from matching import FP32_MODEL, assert_matches
from ort_cl.convert import convert

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 320, "pad_token_id": 0}
COMMON = {**SIZES, "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 64}
ALTERNATING = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16, "mscale": 2, "mscale_all_dim": 1}
LONG = {"type": "longrope", "short_factor": np.linspace(1, 2, 36).tolist(), "long_factor": [9.0] * 36}
GEMMA = {"head_dim": 256, "query_pre_attn_scalar": 200, **ALTERNATING}
FAMILIES = {
    "llama": {"head_dim": 128, "attention_bias": True, "mlp_bias": True, "rope_scaling": YARN},
    "mistral": {"head_dim": 128, "sliding_window": 6},
    "qwen2": {"hidden_size": 128, "use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "qwen3": {"head_dim": 128},
    "gemma": {"head_dim": 256},
    "gemma2": {**GEMMA, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": {**GEMMA, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": {
        "hidden_size": 192,
        "sliding_window": 6,
        "partial_rotary_factor": 0.75,
        "rope_scaling": LONG,
        "original_max_position_embeddings": 32,
    },
    "gpt2": {"hidden_size": 128},
    "smollm3": {"hidden_size": 256, "no_rope_layer_interval": 2},
    "granite": {
        "hidden_size": 128,
        "embedding_multiplier": 12.0,
        "residual_multiplier": 0.22,
        "attention_multiplier": 0.05,
        "logits_scaling": 8.0,
    },
}


def save_checkpoint(family, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **COMMON | FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    # Larger weights than the default make attention uneven, so that a wrong mask or angle shows.
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.15
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family(tmp_path, family):
    ids = np.random.default_rng(0).integers(SIZES["vocab_size"], size=14)
    want = save_checkpoint(family, tmp_path)(torch.tensor(ids[None])).logits[0, 3:].detach().numpy()
    for model, precision in ((tmp_path, "fp32"), (convert(tmp_path, tmp_path / "converted", "fp32"), None)):
        with ort_cl.Generator(model, precision=precision) as generator:
            assert_matches(generator.logits(ids[:4], ids[4:]), want, FP32_MODEL)
