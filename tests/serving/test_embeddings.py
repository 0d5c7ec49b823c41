"""/v1/embeddings, against ONNX Runtime on an independent export of the same model."""

import json
import shutil

import numpy as np
import onnxruntime
import openai
import pytest
from huggingface_hub import hf_hub_download

from ort_cl import errors
from ort_cl.hub import Repository
from ort_cl.serve import Embedder
from ort_cl.text.tokenizer import Tokenizer
from servers import Server

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A cat sits.", "Stocks fell sharply in Zürich on Monday.", "日本"]


@pytest.fixture(scope="module")
def export():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def source():
    repository = Repository(MODEL)
    return repository.fetch([name for name in repository.files if name.endswith(".json")])


@pytest.fixture(scope="module")
def states(export, source):
    session, rows = onnxruntime.InferenceSession(export), map(Tokenizer(source / "model.onnx").encode, TEXTS)
    feeds = (
        {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        for ids in (np.array([row]) for row in rows)
    )
    return [session.run(None, feed)[0][0].astype(np.float64) for feed in feeds]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def assert_matches(got, want):
    assert np.shape(got) == want.shape
    assert np.abs(got - want).max() <= 1e-3 * np.abs(want).max()


def test_a_model_from_the_hub(states):
    means = np.array([each.mean(0) for each in states])
    with Server(MODEL, warm_up=True) as server:
        # It checks an answer before it unpacks base64, and so would refuse OpenAI's own.
        client = openai.OpenAI(base_url=server.url, api_key="none")
        packed = client.embeddings.create(model="m", input=TEXTS)
        assert_matches([each.embedding for each in packed.data], unit(means))
        assert packed.usage.prompt_tokens == sum(map(len, states))
        short = server.client.embeddings.create(model="m", input=TEXTS[1], dimensions=8, encoding_format="float")
        assert_matches([short.data[0].embedding], unit(means[1:2, :8]))
        framed = [client.embeddings.create(model="m", input=each).data[0].embedding for each in ("a", [101, 1037, 102])]
        assert framed[0] == framed[1]
        with pytest.raises(openai.BadRequestError, match="LangChain"):
            client.embeddings.create(model="m", input=[64, 65])
        for wrong in (
            {"input": "a " * 300},
            {"input": [""]},
            {"input": [101, 10**6, 102]},
            {"input": "a", "dimensions": 385},
        ):
            assert server.ask(wrong, "/v1/embeddings")[0] == 400
        with pytest.raises(openai.BadRequestError, match="/v1/embeddings"):
            server.chat()


def test_onnx_files_and_other_poolings(export, source, states, tmp_path):
    folder = shutil.copytree(source, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors", "onnx"))
    shutil.copyfile(export, folder / "model.onnx")
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps(modules[:2]))
    modes = {"pooling_mode_lasttoken": True, "pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}
    (folder / "1_Pooling/config.json").write_text(json.dumps(modes))
    embedder = Embedder(folder)
    want = np.array([np.concatenate([each[0], each.max(0), each[-1]]) for each in states])
    assert_matches(embedder.embed([embedder.encode(text) for text in TEXTS]), want)

    (folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 8}')
    assert_matches(Embedder(folder).embed([embedder.encode(TEXTS[0])]), want[:1, :8])

    (folder / "modules.json").write_text(json.dumps([*modules[:2], {"type": "models.Dense", "path": "2_Dense"}]))
    with pytest.raises(errors.NotImplemented, match="Dense"):
        Embedder(folder)
