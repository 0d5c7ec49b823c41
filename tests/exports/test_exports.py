"""Fresh exports from the installed optimum and PyTorch give PyTorch's results, with attention fused."""

import numpy as np
import pytest
import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

import ort_cl
from decoding import Decoder
from matching import FP16_MODEL, FP32_MODEL, assert_matches

LAYERS, VOCABULARY = 3, 320
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": LAYERS, "num_attention_heads": 4}
# Larger weights than the default make attention uneven, so that a wrong mask or angle shows.
DECODER = {**SIZES, "vocab_size": VOCABULARY, "num_key_value_heads": 2, "pad_token_id": 0, "initializer_range": 0.2}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
FAMILIES = {
    "qwen2": ("qwen2", {}),
    "llama": ("llama", {"num_key_value_heads": 4}),
    "llama-scaled-rope": ("llama", {"rope_scaling": YARN, "max_position_embeddings": 256}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "phi3": ("phi3", {}),
    "gemma": ("gemma", {"head_dim": 16, "num_key_value_heads": 1}),
    "gemma2-soft-cap": ("gemma2", {"head_dim": 16, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0}),
    "cohere-interleaved-rope": ("cohere", {}),
    "mistral-window": ("mistral", {"sliding_window": 6}),
}


def causal_model(family, attention):
    kind, changes = FAMILIES[family]
    config = transformers.AutoConfig.for_model(kind, **{**DECODER, **changes})
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


class WithFlatCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask, position_ids, cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def export_with_dynamo(model, folder, opset):
    config, size = model.config, model.model.layers[0].self_attn.head_dim
    caches = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    past = [torch.zeros(2, config.num_key_value_heads, 5, size, dtype=model.dtype) for _ in caches]
    arguments = torch.ones(2, 3).long(), torch.ones(2, 8).long(), torch.arange(5, 8).repeat(2, 1), past
    free = torch.export.Dim.DYNAMIC
    torch.onnx.export(
        WithFlatCache(model).eval(),
        arguments,
        folder / "model.onnx",
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{name}" for name in caches)],
        output_names=["logits", *(f"present.{name}" for name in caches)],
        dynamic_shapes=(*[{0: free, 1: free}] * 3, [{0: free, 2: free}] * len(caches)),
        opset_version=opset,
    )
    config.save_pretrained(folder)


EXPORTERS = {
    "optimum": lambda model, folder: onnx_export_from_model(
        model, folder, task="text-generation-with-past", do_validation=False
    ),
    "dynamo18": lambda model, folder: export_with_dynamo(model, folder, 18),
    "dynamo23": lambda model, folder: export_with_dynamo(model, folder, 23),
}


def launches(stats, kind):
    return sum(count for name, count in stats["implementations"].items() if name.endswith(kind))


@pytest.mark.parametrize(
    ("family", "exporter", "attention", "precision"),
    [
        *((family, "optimum", "sdpa", "fp32") for family in FAMILIES if family != "gemma2-soft-cap"),
        *((family, "dynamo18", "sdpa", "fp32") for family in ("qwen2", "llama", "qwen3")),
        ("gemma2-soft-cap", "optimum", "eager", "fp32"),
        ("llama", "optimum", "eager", "fp32"),
        ("qwen2", "optimum", "eager", "fp16"),
        ("qwen2", "optimum", "sdpa", "fp16"),
        ("qwen2", "dynamo18", "eager", "fp16"),
        ("qwen2", "dynamo23", "sdpa", "fp32"),
    ],
)
def test_a_decoder(tmp_path, family, exporter, attention, precision):
    model, tolerance = causal_model(family, attention), FP16_MODEL if precision == "fp16" else FP32_MODEL
    ids = np.random.default_rng(0).integers(3, VOCABULARY, size=(2, 14))
    with torch.no_grad():
        want = model(torch.tensor(ids)).logits.numpy()
    EXPORTERS[exporter](model.half() if precision == "fp16" else model, tmp_path)

    # The second row is padded on the left, and so lags behind.
    session, padding = ort_cl.InferenceSession(tmp_path / "model.onnx"), 3
    padded, mask = np.stack([ids[0], np.roll(ids[1], padding)]), np.arange(14) >= np.array([[0], [padding]])
    decoder, parts = Decoder(session, tmp_path, 2), np.split(np.arange(14), [9, 12, 13])
    got = np.concatenate([decoder.feed(padded[:, part], mask[:, part])["logits"] for part in parts], 1, dtype="f")
    assert_matches(got[0], want[0], tolerance)
    assert_matches(got[1, padding:], want[1, :-padding], tolerance)
    assert launches(session.stats(), "attention") == LAYERS

    with ort_cl.Generator(tmp_path, {"overlays": "none"}) as generator:
        assert_matches(generator.logits(ids[0, :4], ids[0, 4:]), want[0, 3:], tolerance)
        stats = generator.stats()
    assert launches(stats, "attention") == LAYERS
    assert launches(stats, "dot") == 4 * LAYERS + 1
    assert launches(stats, "reduce") == 0


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("family", ["bert", "vit"])
def test_an_encoder(tmp_path, family, attention):
    torch.manual_seed(0)
    rng, changes = np.random.default_rng(0), {"image_size": 32, "patch_size": 8, "vocab_size": VOCABULARY}
    config = transformers.AutoConfig.for_model(family, **SIZES, **changes, initializer_range=0.2)
    model = transformers.AutoModel.from_config(config, attn_implementation=attention).eval()
    feeds = {"pixel_values": rng.standard_normal((2, 3, 32, 32), np.float32)}
    if family == "bert":
        ids, mask = rng.integers(VOCABULARY, size=(2, 11)), np.arange(11) < np.array([[11], [7]])
        feeds = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}
    with torch.no_grad():
        want = model(**{name: torch.tensor(array) for name, array in feeds.items()}).last_hidden_state.numpy()
    onnx_export_from_model(model, tmp_path, task="feature-extraction", opset=14, do_validation=False)

    session = ort_cl.InferenceSession(tmp_path / "model.onnx")
    assert_matches(session.run(["last_hidden_state"], feeds)[0], want, FP32_MODEL)
    stats = session.stats()
    assert (launches(stats, "attention"), launches(stats, "norm")) == (LAYERS, 2 * LAYERS + 1)
    assert stats["launches"] <= 7 * LAYERS + 8
