"""Writes a checkpoint's weights in other formats, with those formats' own packages or from their descriptions."""

import json

import gguf
import numpy as np
from safetensors.numpy import load_file, save_file

TYPES = gguf.GGMLQuantizationType
QUANTISED_TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()  # noqa: SIM905


def edit_config(folder, name="config.json", **changes):
    config = json.loads((folder / name).read_text())
    (folder / name).write_text(json.dumps(config | changes))


def random_blocks(rng, kind, rows, columns):
    """Returns random bytes that keep a vector's size, and the weights that the gguf package reads from them."""
    length, size = gguf.GGML_QUANT_SIZES[TYPES[kind]]
    drawn = rng.integers(256, size=(16384, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        weights = gguf.dequantize(drawn, TYPES[kind])
        rms, mean = np.sqrt(np.mean(weights**2, axis=1) * columns), weights.mean(axis=1) * np.sqrt(columns)
    chosen = rng.choice(np.flatnonzero((rms > 0.2) & (rms < 2) & (abs(mean) < 0.9 * rms)), (rows, columns // length))
    return drawn[chosen].reshape(rows, -1), weights[chosen].reshape(rows, columns)


def write_gguf(folder, path, encode=lambda name, weights: (weights, None), change=None, **writer_options):
    """Writes a Llama or Qwen2 checkpoint. encode returns a tensor's data and type, and change may add to the file."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
    family, layers, heads = config["model_type"], config["num_hidden_layers"], config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, family, **writer_options)
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    if (folder / "tokenizer.json").is_file():
        _add_tokenizer(writer, folder, config["vocab_size"], "smollm" if family == "llama" else "qwen2")
    names, half = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers), config["hidden_size"] // heads // 2
    for name, weights in load_file(folder / "model.safetensors").items():
        data, kind = encode(name, weights)
        if family == "llama" and ("q_proj" in name or "k_proj" in name):  # the halves of a head take turns
            data = data.reshape(-1, 2, half, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), data, raw_dtype=kind)
    if change:
        change(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_tokenizer(writer, folder, size, splitting):
    described = json.loads((folder / "tokenizer.json").read_text())
    tokens, types = [f"[PAD{i}]" for i in range(size)], [gguf.TokenType.UNUSED] * size
    for token, i in described["model"]["vocab"].items():
        tokens[i], types[i] = token, gguf.TokenType.NORMAL
    for added in described["added_tokens"]:
        tokens[added["id"]], types[added["id"]] = added["content"], gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=size).add_to_gguf(writer, quiet=True)


def pack_checkpoint(folder, layout, rng, group=32):
    """Replaces the projections with random 4-bit ones, and returns the tensors that the checkpoint then stands for."""
    stored = load_file(folder / "model.safetensors")
    meant = dict(stored)
    for name in [name for name in stored if name.endswith("_proj.weight")]:
        rows, columns = stored.pop(name).shape
        codes, zeros = rng.integers(16, size=(rows, columns)), rng.integers(5, 11, size=(rows, -(-columns // group)))
        scales = (rng.uniform(0.1, 0.3, zeros.shape) / np.sqrt(columns)).astype(np.float16)
        groups = np.arange(columns, dtype=np.int32) // group
        if layout == "gptq":
            rng.shuffle(groups)
        if layout == "compressed-tensors" and "mlp" in name:
            zeros[:] = 8
        meant[name] = ((codes - zeros[:, groups]) * scales[:, groups]).astype(np.float32)
        if layout == "awq":
            order = [0, 2, 4, 6, 1, 3, 5, 7]
            parts = {"qweight": _words(codes.T, order), "qzeros": _words(zeros.T, order), "scales": scales.T}
        elif layout == "gptq":
            parts = {"qweight": _words(codes).T, "qzeros": _words(zeros.T - 1), "scales": scales.T, "g_idx": groups}
        else:
            parts = {"weight_packed": _words(codes), "weight_scale": scales}
            parts |= {} if "mlp" in name else {"weight_zero_point": _words(zeros.T).T}
        stored |= {name.removesuffix("weight") + part: np.ascontiguousarray(t) for part, t in parts.items()}
    save_file(stored, folder / "model.safetensors")
    groups = {"group_0": {"weights": {"num_bits": 4, "type": "int", "group_size": group}, "input_activations": None}}
    keys = (
        {"format": "pack-quantized", "config_groups": groups}
        if layout == "compressed-tensors"
        else {"bits": 4, "group_size": group}
    )
    edit_config(folder, quantization_config={"quant_method": layout, **keys})
    return meant


def _words(codes, order=range(8)):
    eights = codes.reshape(len(codes), -1, 8)[..., list(order)].astype(np.uint32)
    return (eights << 4 * np.arange(8, dtype=np.uint32)).sum(axis=-1, dtype=np.uint32).view(np.int32)


def add_adapter(checkpoint, folder, rng, modules=("q_proj", "v_proj", "up_proj"), **keys):
    """Writes a LoRA adapter into folder, and returns the checkpoint's tensors with it merged."""
    merged, tensors, rank, alpha = load_file(checkpoint / "model.safetensors"), {}, 4, 8
    for name in [name for name in merged if name.endswith(tuple(f"{module}.weight" for module in modules))]:
        rows, columns = merged[name].shape
        up, down = (rng.normal(0, 0.1, shape).astype(np.float32) for shape in ((rows, rank), (rank, columns)))
        module = "base_model.model." + name.removesuffix(".weight")
        tensors |= {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}
        merged[name] = merged[name] + alpha / rank * up @ down
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": alpha, "base_model_name_or_path": str(checkpoint)}
    (folder / "adapter_config.json").write_text(json.dumps(config | keys))
    return merged
