"""A Llama checkpoint with random weights, a token for each byte and a chat template, as the hub would give it."""

import json

import numpy as np
from safetensors.numpy import save_file

from shapes import SHAPES

CONFIG = {**SHAPES["tiny"], "model_type": "llama", "num_hidden_layers": 1, "vocab_size": 256}
TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant: "


def write_checkpoint(folder, **changes):
    config = CONFIG | changes
    hidden, mlp = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        **{f"{name}_layernorm": [hidden] for name in ("input", "post_attention")},
        **{f"self_attn.{name}_proj": [keys if name in "kv" else hidden, hidden] for name in "qkvo"},
        **{"mlp.gate_proj": [mlp, hidden], "mlp.up_proj": [mlp, hidden], "mlp.down_proj": [hidden, mlp]},
    }
    shapes = {"embed_tokens": [config["vocab_size"], hidden], "norm": [hidden]}
    shapes |= {f"layers.0.{name}": shape for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    weights = {f"model.{name}.weight": rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(config["vocab_size"])}
    tokenizer = {
        "version": "1.0",
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    }
    folder.mkdir(parents=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
