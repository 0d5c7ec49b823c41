"""Ray's workers: their devices, their shared cache, and Ray Data."""

import itertools
import os
import signal
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import ray

import ort_cl
from graphs import AFFINE, saved
from matching import FP32_MODEL, assert_matches
from ort_cl.choice import Choice
from ort_cl.hub import Repository
from ort_cl.ray import Predictor
from ray_embed import REPOSITORY, Embedder, embed

pytestmark = pytest.mark.usefixtures("cluster")


def test_a_promised_gpu_is_never_a_cpu(tmp_path):
    session = ort_cl.InferenceSession(saved(tmp_path / "m.onnx", AFFINE))
    work = ray.remote(num_gpus=1)(lambda session: session.stats()["device"]).remote(session)
    if gpus := [device.name for device in ort_cl.devices() if device.type == "gpu"]:
        assert ray.get(work) in gpus
    else:
        with pytest.raises(ort_cl.errors.NoDevice, match="Ray gave this worker the GPUs"):
            ray.get(work)


def test_workers_that_start_together_share_a_cache(tmp_path):
    model, gate, cache = saved(tmp_path / "m.onnx", AFFINE), tmp_path / "gate", tmp_path / "cache"
    gate.mkdir()

    @ray.remote(max_calls=1)
    def work(session, together):
        session.get_inputs()
        (gate / str(os.getpid())).touch()
        while len(list(gate.iterdir())) < together:
            time.sleep(0.01)
        return session.run(["y"], {"x": [[1, 10]]})[0].tolist(), session.stats()["programs_built"]

    session = ort_cl.InferenceSession(model, provider_options=[{"cache_dir": cache}])
    results, built = zip(*ray.get([work.remote(session, 4) for _ in range(4)], timeout=300), strict=True)
    assert results == ([[41, 62]],) * 4
    assert sum(built) > 0
    assert ray.get(work.remote(session, 0)) == ([[41, 62]], 0)


def test_the_predictor_replaces_inputs_and_keeps_other_columns(tmp_path):
    model = saved(tmp_path / "m.onnx", AFFINE)
    rows = ray.data.from_items([{"id": i, "x": np.array([i, 0], np.float32)} for i in range(10)])
    settings = {"fn_constructor_args": (model, None, ["y"]), "compute": ray.data.ActorPoolStrategy(size=1)}
    got = rows.map_batches(Predictor, batch_size=4, **settings).take_all()
    assert {row["id"]: row["y"].tolist() for row in got} == {i: [10 + i, 20 + 2 * i] for i in range(10)}
    assert got[0].keys() == {"id", "y"}
    with pytest.raises(ort_cl.InvalidArgument, match="would overwrite"):
        Predictor(model)({"x": np.zeros((1, 2), np.float32), "y": np.zeros(1)})


WORDS = """red blue green small large old new cold warm dark cat dog bird fish horse river city road house tree
music paper stone water light money school garden winter summer runs sleeps sings falls grows burns waits turns
north south king queen bread salt ship train"""


def test_embeddings_survive_a_killed_worker(tmp_path):
    model = Repository(REPOSITORY).download(Choice())
    texts = [*WORDS.split(), *map(" ".join, itertools.permutations(WORDS.split(), 2))]
    assert len(texts) > 2000

    class Mortal(Embedder):
        batches = 0

        def __call__(self, batch):
            result = super().__call__(batch)
            self.batches += 1
            if self.batches == 5:
                try:
                    Path(tmp_path, "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            return {**result, "worker": np.full(len(result["text"]), os.getpid())}

    session = ort_cl.InferenceSession(model)
    rows = embed(texts, session, model, Mortal).take_all()
    assert (tmp_path / "killed").exists()
    assert len({row["worker"] for row in rows}) >= 2
    assert sorted(row["text"] for row in rows) == sorted(texts)

    got = np.array([row["vector"] for row in rows])
    alone = Embedder(session, model)
    batches = [{"text": np.array([row["text"] for row in rows[at : at + 64]])} for at in range(0, len(rows), 64)]
    assert_matches(got, np.concatenate([alone(batch)["vector"] for batch in batches]), 1e-5, "one process")
    alone.session = onnxruntime.InferenceSession(model)
    assert_matches(got, np.concatenate([alone(batch)["vector"] for batch in batches]), FP32_MODEL, "ONNX Runtime")
