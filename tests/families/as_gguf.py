"""Writes a model of any family as llama.cpp's converter would, with the gguf package's names and keys."""

import itertools

import gguf
import numpy as np

from checkpoints import TYPES

ARCHITECTURES = {
    "mistral": "llama",
    "mixtral": "llama",
    "gemma3_text": "gemma3",
    "qwen3_moe": "qwen3moe",
    "gpt_oss": "gpt-oss",
    "qwen3_5_text": "qwen35",
}
JOINED = {
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
    "attn_qkv": ["attn_q", "attn_k", "attn_v"],
}


def write_as_gguf(model, path, expert_type=None, joined=False):
    """expert_type quantises the experts, which must hold numbers that it can represent.

    joined makes one tensor of some projections, as later converters do.
    """
    config = model.config
    name = ARCHITECTURES.get(config.model_type, config.model_type)
    writer, tensors = gguf.GGUFWriter(path, name), dict(_tensors(model, name))
    _describe(writer, config, tensors)
    architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == name)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    renamed = {}
    for key, data in tensors.items():
        own = names.get_name(key, (".weight", ".bias"))
        if name in ("gpt-oss", "qwen35") and "post_attention_layernorm" in key:
            own = f"blk.{key.split('.')[2]}.post_attention_norm.weight"
        renamed[own] = data
    if joined:
        _join(renamed, config.num_hidden_layers)
    for own, data in renamed.items():
        if expert_type and own.endswith("_exps.weight"):
            writer.add_tensor(own, gguf.quantize(data, TYPES[expert_type]), raw_dtype=TYPES[expert_type])
        else:
            writer.add_tensor(own, np.ascontiguousarray(data))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _join(tensors, layers):
    for layer, (whole, parts), kind in itertools.product(range(layers), JOINED.items(), ["weight", "bias"]):
        names = [f"blk.{layer}.{part}.{kind}" for part in parts]
        if tensors.keys() >= set(names):
            tensors[f"blk.{layer}.{whole}.{kind}"] = np.concatenate([tensors.pop(name) for name in names])


def _tensors(model, architecture):
    config = model.config
    for name, parameter in model.named_parameters():
        data = parameter.detach().numpy()
        if ".experts." in name:
            yield from _experts(name, data, architecture == "gpt-oss")
            continue
        if "linear_attn" in name:
            name, data = _delta_net(name, data, config)
        elif architecture.startswith(("gemma", "qwen35")) and name.endswith("norm.weight"):
            data = data + 1
        elif architecture in ("llama", "granite", "smollm3") and ("q_proj" in name or "k_proj" in name):
            heads = config.num_attention_heads if "q_proj" in name else config.num_key_value_heads
            data = data.reshape(heads, 2, -1, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
        elif architecture == "gpt2" and (".attn." in name or ".mlp." in name):
            data = data.T
        yield name + ".weight" * name.endswith("sinks"), data.squeeze(1) if data.ndim == 3 else data


def _experts(name, data, take_turns):
    scope, own = name.rsplit(".", 1)
    suffix = "bias" if own.endswith("_bias") else "weight"
    if take_turns and suffix == "weight":
        data = data.swapaxes(1, 2)
    if own.startswith("down"):
        return [(f"{scope}.down_proj.{suffix}", data)]
    halves = (data[:, ::2], data[:, 1::2]) if take_turns else np.split(data, 2, axis=1)
    return zip((f"{scope}.gate_proj.{suffix}", f"{scope}.up_proj.{suffix}"), halves, strict=True)


def _delta_net(name, data, config):
    """Orders the value heads so that they cycle through the key heads."""
    keys, heads = config.linear_num_key_heads, config.linear_num_value_heads

    def cycled(rows):
        return rows.reshape(keys, heads // keys, -1).swapaxes(0, 1).reshape(rows.shape)

    if "in_proj_qkv" in name or "conv1d" in name:
        first = 2 * keys * config.linear_key_head_dim
        return name, np.concatenate([data[:first], cycled(data[first:])])
    if "out_proj" in name:
        return name, cycled(data.T).T
    if "norm" in name:
        return name, data
    return name.replace("dt_bias", "dt_proj.bias"), -np.exp(cycled(data)) if "A_log" in name else cycled(data)


def _describe(writer, config, tensors):
    def given(*keys):
        return next((getattr(config, key) for key in keys if getattr(config, key, None) is not None), None)

    heads = config.num_attention_heads
    size, kv_heads = given("head_dim") or config.hidden_size // heads, config.num_key_value_heads
    width = given("intermediate_size")
    if config.model_type == "lfm2":
        kv_heads = [kv_heads * (kind != "conv") for kind in config.layer_types]
        width = len(tensors["model.layers.0.feed_forward.w1.weight"])
    if config.model_type == "gpt2":
        kv_heads, width = None, 4 * config.hidden_size
    for add, value in {
        writer.add_block_count: config.num_hidden_layers,
        writer.add_context_length: config.max_position_embeddings,
        writer.add_embedding_length: config.hidden_size,
        writer.add_feed_forward_length: width,
        writer.add_head_count: heads,
        writer.add_head_count_kv: kv_heads,
        writer.add_key_length: size,
        writer.add_value_length: size,
        writer.add_layer_norm_eps: given("layer_norm_epsilon"),
        writer.add_layer_norm_rms_eps: given("rms_norm_eps", "norm_eps"),
        writer.add_sliding_window: given("sliding_window"),
        writer.add_attn_logit_softcapping: given("attn_logit_softcapping"),
        writer.add_final_logit_softcapping: given("final_logit_softcapping"),
        writer.add_embedding_scale: given("embedding_multiplier"),
        writer.add_attention_scale: given("attention_multiplier"),
        writer.add_residual_scale: given("residual_multiplier"),
        writer.add_logit_scale: given("logits_scaling"),
        writer.add_expert_count: given("num_local_experts"),
        writer.add_expert_used_count: given("num_experts_per_tok"),
        writer.add_expert_feed_forward_length: given("num_local_experts") and (given("moe_intermediate_size") or width),
        writer.add_shortconv_l_cache: given("conv_L_cache"),
        writer.add_ssm_conv_kernel: given("linear_conv_kernel_dim"),
        writer.add_ssm_group_count: given("linear_num_key_heads"),
        writer.add_ssm_time_step_rank: given("linear_num_value_heads"),
        writer.add_ssm_state_size: given("linear_key_head_dim"),
    }.items():
        if value is not None:
            add(value)
    if config.model_type == "qwen3_5_text":
        writer.add_full_attention_interval(config.layer_types.index("full_attention") + 1)
        writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
    if 0 in (given("no_rope_layers") or ()):
        writer.add_array(f"{writer.arch}.attention.rope_pattern", list(map(bool, config.no_rope_layers)))
    if rope := given("rope_parameters"):
        _describe_rope(writer, rope.get("full_attention", rope), size, tensors)


def _describe_rope(writer, rope, size, tensors):
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(size * rope.get("partial_rotary_factor", 1)))
    if "mrope_section" in rope:
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
    if "original_max_position_embeddings" in rope:
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] == "longrope":
        tensors |= {f"rope_factors_{kind}.weight": np.float32(rope[f"{kind}_factor"]) for kind in ("long", "short")}
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if "attn_factor" in rope:
        writer.add_rope_scaling_yarn_attn_factor(rope["attn_factor"])
    if "truncate" in rope and writer.arch != "gpt-oss":  # whose published files are older than the key
        writer.add_bool(f"{writer.arch}.rope.scaling.yarn_truncate", rope["truncate"])
    if "beta_fast" in rope:
        writer.add_rope_scaling_yarn_beta_fast(rope["beta_fast"])
