"""`ort-cl compile` and the option compile_for."""

import numpy as np
import pytest

import ort_cl
from graphs import load, parse, saved
from ort_cl.cli import main

MODEL = """g (float[batch, 8, ?] x) => (float[batch, 8, ?] y) {
    p = Softmax(x) q = Transpose<perm = [0, 2, 1]>(p) s = MatMul(x, q) y = MatMul(s, x)
}"""


def programs_built(path, cache, runs):
    session = ort_cl.InferenceSession(path, provider_options=[{"cache_dir": cache}])
    for feeds in runs:
        session.run(None, feeds)
    return session.stats()["programs_built"]


@pytest.mark.long
def test_a_later_session_compiles_nothing_in_any_order(tmp_path):
    path, rng = saved(tmp_path / "model.onnx", MODEL), np.random.default_rng(0)
    runs = [{"x": np.ones((rng.integers(1, 4), 8, rng.integers(1, 41)), np.float32)} for _ in range(200)]
    assert main(["compile", str(path), "batch=1:3", "x[2]=1:40", "-o", f"cache_dir={tmp_path}"]) == 0
    assert programs_built(path, tmp_path, runs) == 0

    # The cache's files may be dropped at any time.
    for program in (tmp_path / "programs").glob("*.bin"):
        program.unlink()
    assert programs_built(path, tmp_path, runs[:1]) > 0


@pytest.mark.parametrize(
    ("ranges", "says"),
    [
        ("batch=1:4", r'give sizes for "x\[2\]" too'),
        ("batch=1,x[2]=3,length=2", '"length" is given twice, or isn\'t among'),
        ("batch=4:1", "FIRST:LAST"),
        ("batch=1:5000,x[2]=1:5000", "give steps"),
    ],
)
def test_ranges_that_are_refused(ranges, says):
    with pytest.raises(ort_cl.errors.InvalidArgument, match=says):
        load(parse(MODEL), compile_for=ranges)
