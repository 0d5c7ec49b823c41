"""The benchmarked models' shapes, and llama.cpp's speed on them."""

from __future__ import annotations

from typing import Any


def _config(family: str, sizes: tuple[int, ...], context: int, theta: float, **rest: Any) -> dict[str, Any]:
    layers, hidden, mlp, heads, kv_heads, vocabulary = sizes
    return {
        "model_type": family,
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": context,
        "rope_theta": theta,
        "rms_norm_eps": 1e-6 if family.startswith(("qwen", "gemma")) else 1e-5,
        "eos_token_id": 2,
        **rest,
    }


_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
_GEMMA = {"head_dim": 256, "tie_word_embeddings": True}
_GEMMA3 = {"sliding_window": 1024, "sliding_window_pattern": 6, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
_QWEN3_MOE = {
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
}
_GPT_OSS = {
    "head_dim": 64,
    "num_experts": 32,
    "num_experts_per_tok": 4,
    "sliding_window": 128,
    "sliding_window_pattern": 2,
    "quantization_config": {"quant_method": "mxfp4"},
}
_QWEN35 = {
    "head_dim": 256,
    "tie_word_embeddings": True,
    "full_attention_interval": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}

# Sizes are layers, hidden, MLP, heads, KV heads and vocabulary.
SHAPES = {
    "llama-2-7b": _config("llama", (32, 4096, 11008, 32, 32, 32000), 4096, 1e4),
    "qwen2.5-0.5b": _config("qwen2", (24, 896, 4864, 14, 2, 151936), 32768, 1e6, tie_word_embeddings=True),
    "qwen2.5-7b": _config("qwen2", (28, 3584, 18944, 28, 4, 152064), 32768, 1e6),
    "smollm2-135m": _config("llama", (30, 576, 1536, 9, 3, 49152), 8192, 1e5, tie_word_embeddings=True),
    "llama-3.2-1b": _config(
        "llama", (16, 2048, 8192, 32, 8, 128256), 131072, 5e5, tie_word_embeddings=True, rope_scaling=_LLAMA3_ROPE
    ),
    "llama-3.1-8b": _config(
        "llama", (32, 4096, 14336, 32, 8, 128256), 131072, 5e5, rope_scaling=_LLAMA3_ROPE | {"factor": 8.0}
    ),
    "phi-3-mini": _config("phi3", (32, 3072, 8192, 32, 32, 32064), 4096, 1e4, sliding_window=2047),
    "gemma-2b": _config("gemma", (18, 2048, 16384, 8, 1, 256000), 8192, 1e4, **_GEMMA),
    "qwen3-8b": _config("qwen3", (36, 4096, 12288, 32, 8, 151936), 40960, 1e6, head_dim=128),
    "gemma-3-4b": _config("gemma3_text", (34, 2560, 10240, 8, 4, 262208), 131072, 1e6, **_GEMMA, **_GEMMA3),
    "qwen3-30b-a3b": _config("qwen3_moe", (48, 2048, 6144, 32, 4, 151936), 40960, 1e6, **_QWEN3_MOE),
    "gpt-oss-20b": _config("gpt_oss", (24, 2880, 2880, 64, 8, 201088), 131072, 1.5e5, **_GPT_OSS),
    "qwen3.5-4b": _config("qwen3_5_text", (32, 2560, 9216, 16, 4, 248320), 262144, 1e7, **_QWEN35),
    # Small enough to try the benchmark itself on a CPU runtime.
    "tiny": _config("qwen2", (2, 128, 256, 2, 1, 512), 4096, 1e4, tie_word_embeddings=True),
}


def head_size(config: dict[str, Any]) -> int:
    size: int = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    return size


def window_of(config: dict[str, Any], layer: int) -> int | None:
    """How many tokens a layer sees, unless it sees them all."""
    period = config.get("sliding_window_pattern")
    slides = config.get("use_sliding_window", True) and (not period or (layer + 1) % period)
    return config.get("sliding_window") if slides else None


def attends(config: dict[str, Any], layer: int) -> bool:
    return bool((layer + 1) % config.get("full_attention_interval", 1) == 0)


# Tokens a second (and seconds to load) of llama.cpp's CUDA back end of 2026-08-18 on an H100 80GB HBM3, with CUDA
# graphs and flash attention: batch 1, random weights, Q4_0 for int4, an fp16 cache, and no sampling.
LLAMA_CPP_ON_H100 = {
    ("llama-2-7b", "int4"): {"decode128": 353, "decode3900": 286, "prompt512": 11800, "load": 1.0},
    ("llama-2-7b", "fp16"): {"decode128": 186, "decode3900": 165, "prompt512": 19800, "load": 2.9},
    ("qwen2.5-0.5b", "int4"): {"decode128": 900, "decode3900": 845, "prompt512": 54000, "load": 0.2},
    ("qwen2.5-0.5b", "fp16"): {"decode128": 750, "decode3900": 707, "prompt512": 75000, "load": 0.4},
}

# What a plain fp16 matrix-vector product reads on that card, in GB/s.
H100_BANDWIDTH = 3200
