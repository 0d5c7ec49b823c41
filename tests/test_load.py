"""Many threads, many sessions and many runs.

ORT_CL_TEST_SESSIONS and ORT_CL_TEST_RUNS lengthen the soak, and pytest's -s shows its figures.
"""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import ort_cl
from decoding import Decoder
from graphs import assert_all_match, parse, reference
from matching import FP32_MODEL
from plugin_sessions import load_on_plugin
from processes import childless, eventually, in_new_process, status

THREADS = 8
SESSIONS = int(os.environ.get("ORT_CL_TEST_SESSIONS", 60))
RUNS = int(os.environ.get("ORT_CL_TEST_RUNS", 20000))
MB = 1 << 20


def network(outputs=3):
    """Its outputs have long sums, a scatter whose indices repeat, and a size that is read back."""
    model = parse("""g (float[n,256] x, int64[n,1] rows) => (float[n,256] y, float[256,256] added, int64[2,m] where) {
        product = MatMul(x, w)
        y = Softmax(product)
        added = ScatterND<reduction="add">(w, rows, y)
        rounded = Round(x)
        where = NonZero(rounded)
    }""")
    del model.graph.output[outputs:], model.graph.node[(2, 3, 5)[outputs - 1] :]
    weights = np.random.default_rng(0).normal(0, 0.1, (256, 256)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model.SerializeToString()


def feeds_of(seed):
    random, rows = np.random.default_rng(seed), 20 + seed % 4
    return {"x": random.normal(0, 0.25, (rows, 256)).astype(np.float32), "rows": random.integers(0, 3, (rows, 1))}


def through_plugin(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return load_on_plugin(model, only=False, options=options)


WAYS_IN = {"python": ort_cl.InferenceSession, "plugin": through_plugin}


def bits(arrays):
    return [array.tobytes() for array in arrays]


def assert_threads_agree(load, work):
    """Each thread does its own work on a shared object, and on one of its own that it loads meanwhile."""
    alone = load()
    serial, shared = [work(alone, thread) for thread in range(THREADS)], load()
    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(lambda thread: work(shared, thread), range(THREADS))) == serial
        assert list(pool.map(lambda thread: work(load(), thread), range(THREADS))) == serial


@pytest.mark.parametrize("way", WAYS_IN)
def test_threads_get_the_serial_bits(way):
    model, load = network(), WAYS_IN[way]
    assert_all_match(load(model).run(None, feeds_of(20)), reference(model).run(None, feeds_of(20)), FP32_MODEL)
    assert_threads_agree(
        lambda: load(model),
        lambda session, thread: [bits(session.run(None, feeds_of(thread * 100 + i))) for i in range(20)],
    )


@pytest.fixture(scope="module")
def language_model(random_model):
    return random_model("int4")


def test_threads_decode_the_serial_bits(language_model):
    def decode(session, thread):
        decoder = Decoder(session, language_model)
        return [decoder.feed([[thread + step]])["logits"].tobytes() for step in range(12)]

    assert_threads_agree(lambda: ort_cl.InferenceSession(language_model / "model.onnx"), decode)


def test_threads_generate_the_serial_tokens(language_model):
    def generate(thread):
        with ort_cl.Generator(language_model) as generator:
            return list(generator.tokens([thread + 3, 7, 9], 60, temperature=1, seed=thread, ignore_eos=True))

    serial = [generate(thread) for thread in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(generate, range(THREADS))) == serial


def held():
    """What the process holds. A CPU runtime's device memory is part of the host's."""
    eventually(childless)  # Compilers linger, and what they free as they end would hide a leak.
    amounts = {"host": status("RssAnon"), "threads": status("Threads"), "files": len(os.listdir("/proc/self/fd"))}
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        amounts["gpu"] = MB * sum(map(int, subprocess.check_output(query).split()))
    return amounts


def soak(step, count):
    """Returns how much more is held at the end than after the first quarter."""
    for i in range(count):
        if i == count // 4:
            before = held()
        step(i)
    growth = {name: amount - before[name] for name, amount in held().items()}
    print(f"\n{count} steps: {before} grew by {growth}")
    return growth


def assert_level(growth):
    # Go's collector and the allocators' arenas account for a few megabytes, and Go starts threads as it needs them.
    assert growth["host"] < 12 * MB
    assert growth.get("gpu", 0) < 12 * MB
    assert growth["threads"] < 8
    assert growth["files"] == 0


def soak_sessions(way):
    model, feeds = network(outputs=1), feeds_of(1)
    want = bits(WAYS_IN[way](model).run(None, feeds))

    def step(_):
        assert bits(WAYS_IN[way](model).run(None, feeds)) == want

    return soak(step, SESSIONS)


def soak_runs():
    session, feeds = ort_cl.InferenceSession(network()), [feeds_of(seed) for seed in range(23)]
    want = [bits(session.run(None, feed)) for feed in feeds * 2]
    for feed in feeds * 3:
        session.run(["y"], feed)
    device_bytes = session.stats()["device_bytes"]

    def step(i):
        case = i // 20 % 23
        got = bits(session.run(["y"] if i % 20 else None, feeds[case]))
        assert got == want[case][: len(got)]

    growth = soak(step, RUNS)
    assert session.stats()["device_bytes"] <= device_bytes + MB
    return growth


@pytest.mark.long
@pytest.mark.parametrize("way", WAYS_IN)
def test_memory_levels_off_over_sessions(way, tmp_path, monkeypatch):
    # In the shared cache, which programs a session loads would depend on the tests that ran before.
    monkeypatch.setenv("ORT_CL_CACHE_DIR", str(tmp_path / "cache"))
    assert_level(in_new_process(soak_sessions, way))


@pytest.mark.long
def test_memory_levels_off_over_runs():
    assert_level(in_new_process(soak_runs))
