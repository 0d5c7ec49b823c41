"""A tiny random model of each family, with its real head size, as transformers and onnxruntime-genai save it."""

import contextlib
import io
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime_genai.models
import tokenizers
import torch
import transformers
from safetensors.numpy import load_file, save_file

import ort_cl
from checkpoints import edit_config
from decoding import Decoder
from matching import FP32_MODEL, assert_matches

VOCABULARY, PROMPT = 320, 22
IDS = np.random.default_rng(0).integers(VOCABULARY, size=34)
# The magnitudes of MXFP4's codes, and the largest that a block of gpt_oss's test weights has.
FLOAT4, EXPERT_SCALE = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6]), 2.0**-4
COMMON = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 128,
    "vocab_size": VOCABULARY,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ALTERNATING = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
LONG = {"type": "longrope", "short_factor": np.linspace(1, 2, 24).tolist(), "long_factor": [9.0] * 24}
GEMMA = {"head_dim": 256, "query_pre_attn_scalar": 200, **ALTERNATING}
FAMILIES = {
    "llama": {
        "head_dim": 128,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": YARN | {"mscale": 2, "mscale_all_dim": 1},
    },
    "mistral": {"head_dim": 128, "sliding_window": 6},
    "qwen2": {"hidden_size": 128, "use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "qwen3": {"head_dim": 128},
    "gemma": {"head_dim": 256},
    "gemma2": {**GEMMA, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": {**GEMMA, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "phi3": {
        "hidden_size": 192,
        "sliding_window": 6,
        "partial_rotary_factor": 0.5,
        "rope_scaling": LONG,
        "original_max_position_embeddings": 28,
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
    "mixtral": {"head_dim": 128, "num_local_experts": 8, "sliding_window": 6},
    "qwen3_moe": {
        "head_dim": 128,
        "num_experts": 20,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 32,
        "mlp_only_layers": [0],
    },
    "gpt_oss": {
        "head_dim": 64,
        "intermediate_size": 64,
        "num_local_experts": 8,
        "sliding_window": 6,
        "swiglu_limit": 7.0,
        "rope_scaling": YARN | {"truncate": False, "beta_fast": 4.0, "beta_slow": 1.0},
    },
    "lfm2": {"hidden_size": 128, "layer_types": ["conv", "full_attention"], "block_multiple_of": 64},
    "qwen3_5_text": {
        "head_dim": 256,
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [11, 11, 10]},
    },
}
VISION = {"hidden_size": 16, "intermediate_size": 16}
WITH_VISION = {
    "gemma3_text": ("gemma3", VISION | {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 16}),
    "qwen3_5_text": ("qwen3_5", VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 64}),
}


def make_model(family, vision=False, **changes):
    torch.manual_seed(0)
    keys, kind = COMMON | FAMILIES[family] | changes, transformers.AutoModelForCausalLM
    if vision:
        (family, tower), kind = WITH_VISION[family], transformers.AutoModelForImageTextToText
        keys = {"text_config": keys, "vision_config": tower}
    model = kind.from_config(transformers.AutoConfig.for_model(family, **keys), attn_implementation="eager").eval()
    # Larger weights than the default make attention uneven, so that a wrong mask or angle shows.
    for name, parameter in model.named_parameters():
        parameter.data += torch.randn_like(parameter) * (1 if name.endswith("sinks") else 0.15)
        if name.endswith("A_log"):
            parameter.data -= 5  # The state then remembers a whole test's tokens.
        if family == "gpt_oss" and name.endswith("_proj"):
            codes = torch.randint(16, parameter.shape)
            codes[:, ::32] |= 7
            parameter.data = torch.tensor(np.concatenate([FLOAT4, -FLOAT4]) * EXPERT_SCALE)[codes]
    return model


def save_as_mxfp4(model, folder):
    """Saves gpt_oss as it is published."""
    model.save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj")]:
        levels = tensors.pop(name).swapaxes(1, 2) / EXPERT_SCALE
        codes = (np.searchsorted(FLOAT4, abs(levels)) + 8 * (levels < 0)).astype(np.uint8)
        blocks = np.ascontiguousarray(codes[..., ::2] | codes[..., 1::2] << 4).reshape(*codes.shape[:2], -1, 16)
        tensors[name + "_blocks"] = blocks
        tensors[name + "_scales"] = np.full(blocks.shape[:3], 127 + np.log2(EXPERT_SCALE), np.uint8)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    edit_config(folder, quantization_config={"quant_method": "mxfp4"})


@torch.no_grad()
def logits_of(model, ids, prompt):
    """Returns the logits after the prompt and after each later token. LongRoPE depends on the whole prefix's length."""
    ids = torch.tensor(np.asarray(ids))[None]
    if model.config.model_type == "phi3":
        return np.stack([model(ids[:, :end]).logits[0, -1] for end in range(prompt, ids.shape[1] + 1)])
    return model(ids).logits[0, prompt - 1 :].numpy()


def assert_runs_as(model, path, precision="fp32", tolerance=FP32_MODEL):
    with ort_cl.Generator(path, precision=precision) as generator:
        assert_matches(generator.logits(IDS[:PROMPT], IDS[PROMPT:]), logits_of(model, IDS, PROMPT), tolerance)
        assert "unshared" not in generator.stats()


def logits_in(session, folder, prompt, window=0):
    """The same for IDS, from a session whose caller carries the caches."""
    decoder = Decoder(session, folder, window=window)
    steps = [IDS[:prompt], *IDS[prompt:, None]]
    return np.float32([decoder.feed([ids])["logits"][0, -1] for ids in steps])


def export_with_genai(checkpoint, out, precision, provider, **options):
    """Runs onnxruntime-genai's model builder, which needs a tokenizer to copy."""
    vocabulary = tokenizers.models.WordLevel({f"t{i}": i for i in range(VOCABULARY)}, "t0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(vocabulary))
    with (
        mock.patch.object(sys, "path", [str(Path(onnxruntime_genai.models.__file__).parent), *sys.path]),
        mock.patch.object(transformers.AutoTokenizer, "from_pretrained", return_value=tokenizer),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        import builder

        place = (None, str(checkpoint), str(out), precision, provider, str(out.with_name("genai_cache")))
        given = [f"{key}={value}" for key, value in {"hf_token": "false", **options}.items()]
        parsed = builder.parse_extra_options(*place, given)
        config = parsed["hf_details"]["hf_config"]
        if config.model_type == "gemma3_text":  # It reads this family's keys as transformers 4 had them.
            kinds = config.rope_parameters
            config.rope_parameters = kinds["full_attention"]
            config.rope_local_base_freq = kinds["sliding_attention"]["rope_theta"]
        builder.create_model(*place, **parsed)
    return out
