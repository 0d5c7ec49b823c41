"""GGUF files and safetensors checkpoints, run where they lie, against PyTorch's logits and ONNX Runtime's."""

import json
import pickle
import shutil

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import ort_cl
from checkpoints import TYPES, add_adapter, edit_config, pack_checkpoint, random_blocks, write_gguf
from command import ort_cl_command
from decoding import Decoder, reference_session
from matching import FP16_MODEL, FP32_MODEL, assert_matches
from ort_cl import errors
from ort_cl.choice import Choice
from ort_cl.convert import convert
from ort_cl.text.gguf import describe_tokenizer
from ort_cl.text.tokenizer import Tokenizer, _codec
from tiny_checkpoint import write_checkpoint

rng = np.random.default_rng(0)
IDS = list(range(40, 46))


def logits(model, ids=IDS, options=None, **keywords):
    with ort_cl.Generator(model, options, **keywords) as generator:
        return generator.logits(ids[:1], ids[1:])


def expected(config_folder, tensors, tmp_path):
    """Returns ONNX Runtime's logits for a checkpoint with these float tensors."""
    plain = tmp_path / "plain"
    plain.mkdir()
    config = json.loads((config_folder / "config.json").read_text())
    (plain / "config.json").write_text(json.dumps(config | {"quantization_config": None}))
    save_file(tensors, plain / "model.safetensors")
    return onnx_runtimes(convert(plain, tmp_path / "reference", "fp32"))


def onnx_runtimes(model):
    return Decoder(reference_session(model), model.parent).feed(np.array([IDS]))["logits"][0]


@pytest.fixture
def pytorch(shared):
    saved = np.load(shared / "llm/reference_logits.npz")
    return {name: saved[name][0, :6] for name in ("input_ids", "llama", "qwen2")}


@pytest.mark.parametrize(("family", "precision"), [("qwen2", None), ("llama", "bf16"), ("qwen2", "fp32")])
def test_a_checkpoint_runs_with_no_copy_on_disk(shared, pytorch, tmp_path, family, precision):
    with ort_cl.Generator(shared / f"llm/checkpoint_{family}", {"cache_dir": tmp_path}, precision=precision):
        assert not list(tmp_path.rglob("*.onnx*"))
    got = logits(shared / f"llm/checkpoint_{family}", pytorch["input_ids"], precision=precision)
    assert_matches(got, pytorch[family], FP32_MODEL if precision == "fp32" else FP16_MODEL)


@pytest.mark.long
def test_a_checkpoint_takes_as_few_launches_as_its_conversion(checkpoint, tmp_path):
    def launches(model):
        with ort_cl.Generator(model) as generator:
            generator.logits(IDS[:1], IDS[1:])
            return generator.stats()["implementations"]

    assert launches(checkpoint) == launches(convert(checkpoint, tmp_path / "out"))


def test_weights_that_float16_cannot_hold_are_refused(checkpoint):
    tensors = load_file(checkpoint / "model.safetensors")
    tensors["model.layers.1.mlp.up_proj.weight"][-1, -1] = -1e5
    save_file({name: t.astype(ml_dtypes.bfloat16) for name, t in tensors.items()}, checkpoint / "model.safetensors")
    with pytest.raises(errors.InvalidArgument, match=r"layers.1.mlp.up_proj.* use the precision bf16"):
        ort_cl.Generator(checkpoint)
    ort_cl.Generator(checkpoint, precision="bf16").close()


@pytest.mark.parametrize(
    "layout", ["awq", *(pytest.param(name, marks=pytest.mark.long) for name in ("gptq", "compressed-tensors"))]
)
def test_a_quantised_checkpoint(checkpoint, tmp_path, layout):
    want = expected(checkpoint, pack_checkpoint(checkpoint, layout, rng), tmp_path)
    assert_matches(logits(checkpoint, precision="fp32"), want, FP32_MODEL)
    with pytest.raises(errors.InvalidArgument, match="already quantised"):
        convert(checkpoint, tmp_path / "out")


@pytest.mark.long
@pytest.mark.parametrize("layout", ["gptq", "compressed-tensors"])
def test_a_rows_last_group_may_be_short(checkpoint, tmp_path, layout):
    want = expected(checkpoint, pack_checkpoint(checkpoint, layout, rng, group=48), tmp_path)
    assert_matches(logits(checkpoint, precision="fp32"), want, FP32_MODEL)


@pytest.mark.parametrize("beside", [True, pytest.param(False, marks=pytest.mark.long)])
def test_an_adapter_is_merged(checkpoint, tmp_path, beside):
    folder = checkpoint if beside else tmp_path / "adapter"
    want = expected(checkpoint, add_adapter(checkpoint, folder, rng), tmp_path)
    assert_matches(logits(folder, precision="fp32"), want, FP32_MODEL)
    assert_matches(onnx_runtimes(convert(folder, tmp_path / "out", "fp32")), want, FP32_MODEL)


def test_an_adapter_brings_its_chat_template(checkpoint, tmp_path):
    add_adapter(checkpoint, adapter := tmp_path / "adapter", rng)
    edit_config(checkpoint, "tokenizer_config.json", bos_token="<|im_start|>")
    (adapter / "chat_template.jinja").write_text("{{ bos_token }}!")
    assert ort_cl.Generator(adapter).tokenizer.render([]) == "<|im_start|>!"
    (adapter / "chat_template.jinja").unlink()
    settings = adapter / "tokenizer_config.json"
    settings.write_text('{"chat_template": "Its own"}')
    assert ort_cl.Generator(adapter).tokenizer.render([]) == "Its own"
    settings.write_text('{"added_tokens_decoder": {"256": {"content": "<new>"}}}')
    with pytest.raises(ValueError, match="'<new>', so it needs a tokenizer"):
        ort_cl.Generator(adapter).tokenizer.render([])


def test_half_of_an_adapter_is_refused(checkpoint):
    add_adapter(checkpoint, checkpoint, rng)
    save_file({}, checkpoint / "adapter_model.safetensors")
    with pytest.raises(errors.InvalidArgument, match="has no tensors"):
        ort_cl.Generator(checkpoint)
    (checkpoint / "adapter_config.json").unlink()
    with pytest.raises(errors.NoSuchFile, match=r"adapter_config\.json"):
        ort_cl.Generator(checkpoint)


def test_one_file_wins_over_a_stale_index(checkpoint):
    (checkpoint / "model.safetensors.index.json").write_text(
        '{"weight_map": {"x": "model-00001-of-00002.safetensors"}}'
    )
    assert ort_cl.Generator(checkpoint).path.name == "model.safetensors"


@pytest.mark.parametrize("name", ["self_attn.inner_attn_ln.weight", "mlp.down_proj.bias"])
def test_a_part_of_a_layer_is_never_ignored(checkpoint, name):
    file, zeros = checkpoint / "model.safetensors", np.zeros(64, np.float32)
    harmless = [
        "layers.0.self_attn.rotary_emb.inv_freq",
        "layers.0.mlp.up_proj.bias",
        "layers.1.input_layernorm.weight",
    ]
    save_file(load_file(file) | {f"model.{each}": zeros for each in harmless}, file)
    ort_cl.Generator(checkpoint).close()
    save_file(load_file(file) | {f"model.layers.0.{name}": zeros + 1}, file)
    with pytest.raises(errors.NotImplemented, match=name):
        ort_cl.Generator(checkpoint)


@pytest.mark.parametrize("written", ["<end>", {"content": "<end>"}])
def test_the_tokenizers_end_token_ends_an_answer(checkpoint, tmp_path, written):
    edit_config(checkpoint, eos_token_id=3)
    (checkpoint / "generation_config.json").unlink()
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text())
    added = [{"id": 6, "content": "<start>"}, {"id": 7, "content": "<end>"}]
    (checkpoint / "tokenizer.json").write_text(json.dumps(tokenizer | {"added_tokens": added}), "utf-8-sig")
    (checkpoint / "tokenizer_config.json").write_text(json.dumps({"eos_token": written}))
    with ort_cl.Generator(checkpoint) as generator:
        assert [len(list(generator.tokens(IDS, 2, logit_bias={token: 100}))) for token in (3, 6, 7)] == [0, 2, 0]
    described = convert(checkpoint, tmp_path / "out").with_name("genai_config.json")
    assert json.loads(described.read_text())["model"]["eos_token_id"] == [3, 7]


def test_a_pickled_generator_notices_a_new_adapter(checkpoint):
    with ort_cl.Generator(checkpoint) as generator:
        pickled = pickle.dumps(generator)
    add_adapter(checkpoint, checkpoint, rng)
    with pytest.raises(errors.InvalidArgument, match="wasn't pickled"):
        pickle.loads(pickled).logits(IDS)


def test_an_adapter_is_never_partly_ignored(checkpoint):
    add_adapter(checkpoint, checkpoint, rng, use_dora=True)
    with pytest.raises(errors.NotImplemented, match="use_dora"):
        ort_cl.Generator(checkpoint)
    add_adapter(checkpoint, checkpoint, rng)
    file = checkpoint / "adapter_model.safetensors"
    save_file(load_file(file) | {"base_model.model.score.weight": np.ones(64, np.float32)}, file)
    with pytest.raises(errors.NotImplemented, match=r"score\.weight"):
        ort_cl.Generator(checkpoint)
    pack_checkpoint(checkpoint, "awq", rng)
    with pytest.raises(errors.NotImplemented, match="can't be merged into a quantised checkpoint"):
        ort_cl.Generator(checkpoint)


@pytest.mark.parametrize("family", ["llama", pytest.param("qwen2", marks=pytest.mark.long)])
def test_gguf_in_parts_reproduces_pytorch(shared, pytorch, tmp_path, family):
    write_gguf(shared / f"llm/checkpoint_{family}", tmp_path / "tiny-F32.gguf", split_max_tensors=8)
    assert len(list(tmp_path.glob("*-of-00003.gguf")) + list(tmp_path.glob("*-of-00004.gguf"))) > 2
    assert_matches(logits(tmp_path, pytorch["input_ids"], precision="fp32"), pytorch[family], FP32_MODEL)
    max(tmp_path.iterdir()).unlink()
    with pytest.raises(errors.NoSuchFile, match="download all of the model's files"):
        ort_cl.Generator(tmp_path, variant="f32")


@pytest.mark.long
def test_a_gguf_file_of_mixed_types(tmp_path):
    folder = tmp_path / "checkpoint"
    write_checkpoint(folder, hidden_size=256, num_attention_heads=4, num_key_value_heads=2)
    (folder / "tokenizer.json").unlink()
    kinds = {"embed_tokens": "Q6_K", "q_proj": "Q4_K", "k_proj": "Q4_K", "v_proj": "Q5_0", "o_proj": "IQ4_XS"}
    kinds |= {"gate_proj": "Q2_K", "up_proj": "Q2_K", "down_proj": "BF16"}
    meant = load_file(folder / "model.safetensors")

    def encode(name, weights):
        if (kind := kinds.get(name.split(".")[-2])) is None:
            return weights, None
        data = gguf.quantize(weights, TYPES.BF16) if kind == "BF16" else random_blocks(rng, kind, *weights.shape)[0]
        meant[name] = gguf.dequantize(data, TYPES[kind])
        return data, TYPES[kind]

    file = write_gguf(folder, tmp_path / "mixed.gguf", encode)
    assert_matches(logits(file), expected(folder, meant, tmp_path), FP16_MODEL)


TEXTS = ["Hello, world! It's 12345.678 €\n\n  tabs\tand   spaces ", "日本語 🙂 naïve<|im_end|>x", "a'LL I'm\r\n"]


def test_gguf_brings_its_tokenizer_template_and_end_tokens(checkpoint, smollm2, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(smollm2 / name, checkpoint / name)
    (checkpoint / "chat_template.jinja").unlink()
    edit_config(checkpoint, model_type="llama", vocab_size=49152, eos_token_id=2)

    def enlarge(name, weights):
        return (np.resize(weights, (49152, 64)) if "embed" in name else weights), None

    file = write_gguf(checkpoint, tmp_path / "no-ending", enlarge)
    ours, theirs = Tokenizer(file), Tokenizer(smollm2 / "model.safetensors")
    for prompt in (*TEXTS, [{"role": "user", "content": TEXTS[1]}]):
        assert ours.encode(prompt) == theirs.encode(prompt)
        assert ours.decode(ours.encode(prompt)) == theirs.decode(ours.encode(prompt))


def test_gguf_ends_at_its_end_token_and_pickles(checkpoint, tmp_path):
    with ort_cl.Generator(write_gguf(checkpoint, tmp_path / "a.gguf"), precision="fp32") as generator:
        first = next(generator.tokens(IDS[:1], 1, ignore_eos=True))
        assert pickle.loads(pickle.dumps(generator)).path == tmp_path / "a.gguf"
    file = write_gguf(checkpoint, tmp_path / "b.gguf", change=lambda writer: writer.add_eot_token_id(first))
    with ort_cl.Generator(file, precision="fp32") as generator:
        assert list(generator.tokens(IDS[:1], 3)) == []


PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def pieces_of(text, pieces, **keys):
    described = describe_tokenizer({"ggml.model": "llama", "ggml.tokens": pieces, "ggml.add_bos_token": False} | keys)
    return [pieces[i] for i in _codec(json.dumps(described)).encode(text).ids]


def test_phi_3s_markers_swallow_white_space():
    keys = {"architecture": "phi3", "ggml.scores": [0] * 263, "ggml.token_type": [2, 3, 3, *[6] * 256, 3, 1, 1, 1]}
    assert pieces_of("<|user|>\na", [*PIECES, "<|user|>", "▁a", "▁", "a"], **keys) == ["<|user|>", "▁a"]


def test_pieces_without_scores_merge_in_the_order_of_their_ids():
    pieces = [*PIECES, "▁▁", "bc", "▁a", "▁ab", *"▁abc"]
    assert pieces_of(" abc", pieces, **{"ggml.scores": [-1000] * len(pieces)}) == ["▁", "▁a", "bc"]


def test_gguf_ends_at_the_end_of_a_turn_that_has_the_wrong_type(checkpoint, tmp_path):
    def add(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list([*PIECES, "<end_of_turn>"])
        writer.add_token_scores([0.0] * 260)
        writer.add_token_types([2, 3, 3, *[6] * 256, 1])

    (checkpoint / "tokenizer.json").unlink()
    with ort_cl.Generator(write_gguf(checkpoint, tmp_path / "a.gguf", change=add)) as generator:
        assert generator.tokenizer.encode("<end_of_turn>") == [1, 259]
        assert list(generator.tokens(IDS, 2, logit_bias={259: 100})) == []


def test_a_sentencepiece_tokenizer_in_gguf(checkpoint, tmp_path):
    """The ids are llama.cpp's for this file."""
    pieces = [*PIECES, "bc", "▁a", "ab", "▁abc", *"▁abc"]

    def add(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list(pieces)
        writer.add_token_scores([-float(i) for i in range(len(pieces))])
        writer.add_token_types([2, 3, 3, *[6] * 256, *[1] * 8])

    (checkpoint / "tokenizer.json").unlink()
    tokenizer = Tokenizer(write_gguf(checkpoint, tmp_path / "a.gguf", change=add))
    ids = tokenizer.encode("abc cab</s>aé")
    assert [pieces[i] for i in ids] == ["<s>", "▁abc", "▁", "c", "ab", "</s>", "▁a", "<0xC3>", "<0xA9>"]
    assert tokenizer.decode(ids) == "abc cab aé"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.add_tensor("odd", np.zeros((1, 66), np.uint8), raw_dtype=TYPES.IQ2_XXS), '"odd" has .* IQ2_XXS'),
        (lambda w: w.add_tensor("blk.0.attn_sinks.weight", np.zeros(4, np.float32)), "attn_sinks.* has no place"),
        (lambda w: w.add_causal_attention(False), "qwen2.attention.causal"),
        (lambda w: w.add_rope_scaling_attn_factors(2.0), "qwen2.rope.scaling.attn_factor"),
        (lambda w: w.add_expert_count(8), "qwen2.expert_count is 8"),
        (lambda w: w.add_block_count(3), 'no tensor "blk.2.attn_norm.weight"'),
        (lambda w: w.add_feed_forward_length(96), r'"blk.0.ffn_gate.weight" is F32 \[128 64\]'),
        (lambda w: w.add_string("general.architecture", "mamba"), 'general.architecture is "mamba"'),
    ],
)
def test_gguf_that_cannot_run_is_refused_by_name(checkpoint, tmp_path, change, message):
    with pytest.raises(errors.Error, match=message):
        ort_cl.Generator(write_gguf(checkpoint, tmp_path / "a.gguf", change=change))


@pytest.mark.parametrize("name", ["a.gguf", "model.safetensors"])
def test_a_truncated_file_is_refused(checkpoint, name):
    file = write_gguf(checkpoint, checkpoint / name) if name == "a.gguf" else checkpoint / name
    whole = file.read_bytes()
    for length in [*range(0, 3000, 97), *range(3000, len(whole) - 64, 9973)]:
        file.write_bytes(whole[:length])
        with pytest.raises(errors.InvalidProtobuf, match=name) as raised:
            Choice().describe(file)
    assert "tensor" in str(raised.value)


def test_perplexity_and_divergence(checkpoint, tmp_path):
    text = "Grüße, and a few words."
    (tmp_path / "text").write_text(text, "utf-8-sig")
    other = shutil.copytree(checkpoint, tmp_path / "other")
    edit_config(other, rms_norm_eps=0.01)
    arguments = ["--precision=fp32", "--against", other, "--against-precision=fp32", "--window=8", "--json"]
    report = json.loads(ort_cl_command("perplexity", checkpoint, tmp_path / "text", *arguments).stdout)

    ids = Tokenizer(checkpoint / "model.safetensors").encode(text)
    windows = [ids[i : i + 8] for i in range(0, len(ids) - 1, 8)]

    def predictions(folder):
        model = convert(folder, folder / "converted", "fp32")
        steps = [Decoder(reference_session(model), model.parent).feed(np.array([w]))["logits"][0, :-1] for w in windows]
        likelihoods = np.exp(np.concatenate(steps).astype(np.float64))
        return likelihoods / likelihoods.sum(axis=1, keepdims=True)

    q, p, following = predictions(checkpoint), predictions(other), [i for w in windows for i in w[1:]]
    assert report["tokens"] == len(following)
    assert report["perplexity"] == pytest.approx(np.exp(-np.log(q[range(len(q)), following]).mean()), FP32_MODEL)
    assert report["kl_divergence"] == pytest.approx((p * np.log(p / q)).sum(axis=1).mean(), FP32_MODEL)
