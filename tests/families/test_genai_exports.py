"""onnxruntime-genai's exports, and the same graphs laid out as the hub's onnx-community has them."""

import re
import shutil

import numpy as np
import onnx
import pytest

import ort_cl
from decoding import reference_session
from graphs import reference
from matching import FP16_MODEL, FP32_MODEL, assert_matches
from originals import IDS, PROMPT, export_with_genai, logits_in, logits_of, make_model, save_as_mxfp4
from plugin_sessions import load_on_plugin

# Its builder has no GPT-2, Mixtral or Qwen3-MoE, and fails on the layers of SmolLM3 that have no positions.
EXPORTED = "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi3 granite gpt_oss lfm2 qwen3_5_text".split()  # noqa: SIM905
WINDOW = 6


def export(family, folder, precision, provider, **options):
    # With every expert chosen, rounding can't change the choice.
    changes = {"num_experts_per_tok": 8} if family == "gpt_oss" and provider == "cuda" else {}
    changes |= {"tie_word_embeddings": False} if precision == "fp32" else {}
    model = make_model(family, vision=family == "qwen3_5_text", **changes)
    if family == "gpt_oss" and precision == "int4":
        save_as_mxfp4(model, folder / "checkpoint")
    else:
        model.save_pretrained(folder / "checkpoint")
    return model, export_with_genai(folder / "checkpoint", folder / "export", precision, provider, **options)


def generated_logits(path, prompt=PROMPT, shares=True, **choice):
    with ort_cl.Generator(path, **choice) as generator:
        logits = generator.logits(IDS[:prompt], IDS[prompt:])
        assert ("unshared" not in generator.stats()) == shares
    return logits


@pytest.mark.parametrize(("provider", "tolerance"), [("cpu", FP32_MODEL), ("cuda", FP16_MODEL)])
@pytest.mark.parametrize("family", EXPORTED)
def test_the_default_export(tmp_path, family, provider, tolerance):
    _, folder = export(family, tmp_path, "int4", provider)
    plain = folder
    if provider == "cuda":  # The CPU provider reads neither CUDA's order of the experts' codes, nor norms in attention.
        plain = export(family, tmp_path / "plain", "int4", provider, qmoe_weights_prepacked=0, fuse_qk_norm_gqa=0)[1]
    # ONNX Runtime leaves LongRoPE's stale cache to its caller.
    prompt = 30 if family == "phi3" else PROMPT
    want = logits_in(reference_session(plain / "model.onnx"), plain, prompt, WINDOW)
    assert_matches(generated_logits(folder, prompt), want, tolerance)


def test_mxfp4_experts(tmp_path):
    model, folder = export("gpt_oss", tmp_path, "int4", "cuda", moe_quant_type="mxfp4", op_types_to_quantize="Gemm")
    assert_matches(generated_logits(folder), logits_of(model, IDS, PROMPT), FP16_MODEL)


@pytest.mark.parametrize("family", ["gpt_oss", "qwen3_5_text"])
def test_in_a_session_and_in_the_plugin(tmp_path, family):
    _, folder = export(family, tmp_path, "fp32", "cpu")
    path = folder / "model.onnx"
    want = logits_in(reference(path), folder, PROMPT, WINDOW)
    for session in ort_cl.InferenceSession(path), load_on_plugin(path):
        assert_matches(logits_in(session, folder, PROMPT, WINDOW), want, FP32_MODEL)


def as_community_has_it(folder, out, change=lambda graph: None):
    """Renames the recurrent states, and moves the embedding into a graph of its own."""
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    change(graph)

    def renamed(name):
        return re.sub(r"^(past|present)\.(\d+)\.(conv|recurrent)$", r"\1_\3.\2", name)

    for value in (*graph.input, *graph.output):
        value.name = renamed(value.name)
    lookup = next(node for node in graph.node if "input_ids" in node.input)
    embedded = lookup.output[0]
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = ["inputs_embeds" if name == embedded else renamed(name) for name in names]
    table = next(tensor for tensor in graph.initializer if tensor.name == lookup.input[0])
    embeds = onnx.helper.make_tensor_value_info(
        "inputs_embeds", table.data_type, ["batch_size", "length", table.dims[1]]
    )
    embedding = onnx.helper.make_model(onnx.helper.make_graph([lookup], "embed", [graph.input[0]], [embeds], [table]))
    graph.node.remove(lookup)
    graph.input[0].CopyFrom(embeds)
    (out / "onnx").mkdir(parents=True)
    onnx.save(embedding, out / "onnx/embed_tokens_q4.onnx")
    onnx.save(model, out / "onnx/decoder_model_merged_q4.onnx")
    shutil.copy(folder.with_name("checkpoint") / "config.json", out)
    return out


def test_the_community_layout(tmp_path):
    _, folder = export("qwen3_5_text", tmp_path, "fp32", "cpu")
    want = logits_in(reference(folder / "model.onnx"), folder, PROMPT)
    hub = as_community_has_it(folder, tmp_path / "hub")
    assert_matches(generated_logits(hub, variant="q4"), want, FP32_MODEL)
    (hub / "onnx/embed_tokens_q4.onnx").unlink()
    with pytest.raises(ort_cl.NoSuchFile, match=r"needs embed_tokens_q4\.onnx beside it"):
        generated_logits(hub, variant="q4")


def test_a_convolution_of_plain_operators_runs_one_request_at_a_time(tmp_path):
    def spell_out(graph):
        fused = next(node for node in graph.node if node.op_type == "CausalConvWithState")
        (x, weights, _, past), (y, present) = fused.input, fused.output
        make = onnx.helper.make_node
        graph.node.extend(
            make("Constant", [], [name], value_ints=[n]) for name, n in [("-2", -2), ("end", 1 << 30), ("2", 2)]
        )
        graph.node.append(make("Concat", [past, x], ["joined"], axis=2))
        graph.node.append(make("Conv", ["joined", weights], [y], group=128))
        graph.node.append(make("Slice", ["joined", "-2", "end", "2"], [present]))
        graph.node.remove(fused)

    model, folder = export("lfm2", tmp_path, "fp32", "cpu")
    hub = as_community_has_it(folder, tmp_path / "hub", spell_out)
    assert_matches(generated_logits(hub, shares=False, variant="q4"), logits_of(model, IDS, PROMPT), FP32_MODEL)
    with ort_cl.Generator(hub, variant="q4") as generator:
        prompts = [IDS[:1], IDS[:20]]
        for prompt, answer in zip(
            prompts, map(list, generator.batch(prompts, 4, ignore_eos=True).answers), strict=True
        ):
            np.testing.assert_array_equal(answer, logits_of(model, [*prompt, *answer[:-1]], len(prompt)).argmax(axis=1))
