"""A session gives its own model's answer, or a clear error, whatever happens to the model's files."""

import os
import threading
import time

import numpy as np
import onnx
import pytest

import ort_cl
from graphs import assert_all_match, parse
from plugin_sessions import load_on_plugin
from processes import in_new_process

ROWS, WIDTH = 256, 256
# A file of over 16 MiB is mapped. The tensor that makes it so needn't be used.
BALLAST = 17 << 20
CHANGED = "was changed before its weights had been read"
GRAPH = """g (float[n, 256] x, bool other) => (float[] a, float[] b, float[] picked, float[] chosen) {
    product = MatMul(x, u)
    a = Mul(product, gain)
    b = MatMul(x, v)
    row = Constant<value_int = 3>()
    one = Gather(table, row)
    picked = Add(x, one)
    chosen = If(other) <
        then_branch = t () => (float[] y) { y = MatMul(x, w) }, else_branch = e () => (float[] z) { z = Neg(x) }
    >
}"""


def weights(seed):
    rng = np.random.default_rng(seed)
    matrices = {name: rng.integers(-4, 5, (ROWS, WIDTH)).astype(np.float32) for name in ("u", "v", "w", "table")}
    return matrices | {"gain": np.float32(2 + seed)}


def save(folder, seed, external=False, graph=GRAPH):
    """Returns the model's path, and that of the file with the weights."""
    model, path = parse(graph), folder / "model.onnx"
    tensors = weights(seed) | {"ballast": np.full(BALLAST, seed, np.uint8)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in tensors.items())
    folder.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="weights", size_threshold=0)
    return path, folder / "weights" if external else path


def check(session, rows, names=("a", "b", "picked", "chosen"), other=False):
    x, own = np.arange(rows * ROWS, dtype=np.float32).reshape(rows, ROWS) % 7, weights(0)
    want = {"a": x @ own["u"] * own["gain"], "b": x @ own["v"], "picked": x + own["table"][3]}
    want["chosen"] = x @ own["w"] if other else -x
    for name, got in zip(names, session.run(list(names), {"x": x, "other": np.array(other)}), strict=True):
        np.testing.assert_array_equal(got, want[name], name)


def overwrite(file, source):
    """Copies in place and keeps the size and times, as `cp -p` can."""
    before = file.stat()
    with file.open("r+b") as opened:
        opened.write(source.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite_and_remove(file, source):
    overwrite(file, source)
    file.unlink()


REWRITES = {
    "overwritten": overwrite,
    "overwritten and removed": overwrite_and_remove,
    "emptied": lambda file, _: file.write_bytes(b""),
    "touched": lambda file, _: file.touch(),
}
HARMLESS = {
    "replaced": lambda file, source: source.replace(file),
    "removed": lambda file, _: file.unlink(),
    "moved": lambda file, _: file.rename(file.with_name("old")),
    "linked": lambda file, _: file.with_name("link").hardlink_to(file),
    "made read-only": lambda file, _: file.chmod(0o400),
}


def loaded(tmp_path, external):
    path, file = save(tmp_path / "own", 0, external)
    return ort_cl.InferenceSession(path), (file, save(tmp_path / "other", 1, external)[1])


@pytest.mark.parametrize(
    ("change", "external"), [("overwritten", False), ("overwritten", True), ("emptied", False), ("touched", True)]
)
def test_nothing_matters_once_the_weights_are_on_the_device(change, external, tmp_path):
    session, files = loaded(tmp_path, external)
    check(session, 1)
    REWRITES[change](*files)
    check(session, 1)
    check(session, 3)
    check(session, 3, ["b"])  # The device has this weight only as half of a merged one.
    with pytest.raises(ort_cl.InvalidArgument, match=CHANGED):
        check(session, 3, other=True)
    check(session, 1)


@pytest.mark.parametrize("change", ["overwritten", "overwritten and removed", "emptied"])
@pytest.mark.parametrize("external", [False, True])
def test_a_rewrite_before_the_first_run_is_an_error(change, external, tmp_path):
    session, files = loaded(tmp_path, external)
    REWRITES[change](*files)
    with pytest.raises(ort_cl.InvalidArgument, match=CHANGED):
        check(session, 1)


@pytest.mark.parametrize("change", HARMLESS)
def test_a_files_names_may_change_at_any_time(change, tmp_path):
    session, files = loaded(tmp_path, external=True)
    HARMLESS[change](*files)
    check(session, 1)


def test_the_plugins_external_data(tmp_path):
    path, file = save(tmp_path / "own", 0, external=True)
    working, unused = load_on_plugin(path), load_on_plugin(path)
    check(working, 1)
    overwrite(file, save(tmp_path / "other", 1, external=True)[1])
    check(working, 3)
    with pytest.raises(Exception, match=CHANGED):
        check(unused, 1)


def test_weights_that_the_host_hands_on_in_every_run(tmp_path):
    graph = """g (int64 steps) => (float[] last, float[] item) {
        last = Loop(steps, "", u) <body = b (int64 i, bool go, float[] x) => (bool more, float[] y) {
            more = Identity(go)
            y = Neg(x)
        }>
        both = SequenceConstruct(u, v)
        item = SequenceAt(both, steps)
    }"""
    path, _ = save(tmp_path / "own", 0, graph=graph)
    session, own = ort_cl.InferenceSession(path), weights(0)
    for change in (overwrite, REWRITES["emptied"], None):
        assert_all_match(session.run(None, {"steps": np.array(1)}), [-own["u"], own["v"]])
        if change:
            change(path, save(tmp_path / "other", 1, graph=graph)[0])


def cut_short_during_first_runs(path):
    """Returns how many runs were right, and how many failed as they should."""
    model, outcomes = parse("g (int64[n] i) => (float[] y) { y = Gather(w, i) }"), [0, 0]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((16384, 1024), 7, np.float32), "w"))
    content, feeds = model.SerializeToString(), {"i": np.array([0, 16383])}
    path.write_bytes(content)
    for _ in range(2):  # The second is compiled already, so it is mostly the upload.
        session, start = ort_cl.InferenceSession(path), time.monotonic()
        session.run(None, feeds)
    duration = time.monotonic() - start
    for fraction in np.linspace(0, 1, 12):
        path.write_bytes(content)
        session, cutter = ort_cl.InferenceSession(path), threading.Timer(fraction * duration, os.truncate, [path, 0])
        cutter.start()
        try:
            outcomes[0] += bool((session.run(None, feeds)[0] == 7).all())
        except ort_cl.InvalidArgument as error:
            outcomes[1] += CHANGED in str(error)
        cutter.join()
    return outcomes


@pytest.mark.long
def test_a_file_that_is_cut_short_during_the_upload(tmp_path):
    assert sum(in_new_process(cut_short_during_first_runs, tmp_path / "model.onnx")) == 12
