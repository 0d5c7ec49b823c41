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
        "rms_norm_eps": 1e-6 if family == "qwen2" else 1e-5,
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
    # Small enough to try the benchmark itself on a CPU runtime.
    "tiny": _config("qwen2", (2, 128, 256, 2, 1, 512), 4096, 1e4, tie_word_embeddings=True),
}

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
