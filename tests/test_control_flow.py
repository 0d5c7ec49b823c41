"""Branches, loops, functions, containers and sizes that depend on data, over several runs of one session."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ort_cl
import ort_cl.backend
from graphs import assert_agrees, assert_all_match, load, parse, reference, single
from ort_cl import errors

rng = np.random.default_rng(0)


def f(*shape):
    return rng.standard_normal(shape).astype(np.float32)


COUNTING = """g (int64 n, float[k] x) => (float[k] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool go, float[k] v) => (bool on, float[k] w) {
        on = Identity(go)
        one = Constant<value_float = 1.0>()
        w = Add(v, one)
    }>
}"""

FILTER = """g (float[n] x) => (float[m] y, float[n] z) {
    z = Tanh(x)
    zero = Constant<value_float = 0.0>()
    positive = Greater(z, zero)
    kept = Compress(z, positive)
    total = ReduceSum<keepdims = 0>(kept)
    one = Constant<value_float = 1.0>()
    large = Greater(total, one)
    y = If(large) <then_branch = t () => (float[m] a) { a = Neg(kept) },
                   else_branch = e () => (float[m] b) { b = Concat<axis = 0>(kept, z) }>
}"""
FILTER_RUNS = [{"x": np.float32(x)} for x in ([1, 2, -3], [-1, -2, -3], [0.1, -2, -3], [0.1, 0.2, -1], [4, 5, 6], [])]


def test_a_run_changes_variant_between_segments():
    assert_agrees(parse(FILTER), *FILTER_RUNS, *FILTER_RUNS)


def test_concurrent_runs_take_different_branches():
    ours, theirs = load(parse(FILTER)), reference(parse(FILTER))
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda feeds: ours.run(None, feeds), FILTER_RUNS * 5))
    for got, feeds in zip(results, FILTER_RUNS * 5, strict=True):
        assert_all_match(got, theirs.run(None, feeds))


def test_a_count_that_changes_compiles_nothing():
    model, _ = single("NonZero", [f(9, 30)])
    session = load(model, cache_dir="")
    built = set()
    for threshold in (-1, 0, 0.5, 1):
        x = np.maximum(f(9, 30), threshold) - np.float32(threshold)
        np.testing.assert_array_equal(session.run(None, {"x0": x})[0], np.nonzero(x))
        built.add(session.stats()["programs_built"])
    assert len(built) == 1


def test_work_before_a_read_back_is_not_repeated_after_it():
    session = load(
        parse("""g (float[n,n] x) => (int64[2,m] where, float[n,n] y) {
            square = MatMul(x, x)
            where = NonZero(square)
            y = Neg(square)
        }""")
    )
    session.run(None, {"x": f(5, 5)})
    launches = session.stats()["implementations"]
    assert sum(count for name, count in launches.items() if not name.endswith("/map")) == 1, launches


def test_a_while_loop_whose_state_grows():
    model = parse("""g (float[1] x, float limit) => (float[n] y, float[m] sums) {
        start = Constant<value = bool {1}>()
        y, sums = Loop("", start, x) <body = b (int64 i, bool go, float[k] v) => (bool on, float[j] w, float sum) {
            sum = ReduceSum<keepdims = 0>(v)
            on = Less(sum, limit)
            w = Concat<axis = 0>(v, x, x)
        }>
    }""")
    assert_agrees(model, *({"x": np.float32([1.5]), "limit": np.array(limit, np.float32)} for limit in (0, 40, 9)))


def test_nested_loops_slice_by_their_counters():
    model = parse("""g (int64 n, float[r,c] x) => (float[c] y, float[n,c] rows) {
        first = Constant<value_int = 0>()
        top = Gather(x, first)
        y, rows = Loop(n, "", top) <body = b (int64 i, bool go, float[c] v) => (bool on, float[c] w, float[c] row) {
            on = Identity(go)
            row = Gather(x, i)
            w = Loop(i, "", v) <body = inner (int64 j, bool go2, float[c] u) => (bool on2, float[c] t) {
                on2 = Identity(go2)
                other = Gather(x, j)
                product = Mul(row, other)
                t = Add(u, product)
            }>
        }>
    }""")
    assert_agrees(model, *({"n": np.array(n), "x": f(6, 20)} for n in (6, 1, 3)))


def test_a_long_loop_holds_no_more_memory_than_a_short_one():
    session, held = load(parse(COUNTING)), []
    for steps in (20, 2000, 0):
        (y,) = session.run(None, {"n": np.array(steps), "x": np.zeros(1000, np.float32)})
        np.testing.assert_array_equal(y, steps)
        held.append(session.stats()["device_bytes"])
    assert held[1] <= held[0]


def test_an_endless_loop_can_be_cancelled():
    session, options = load(parse(COUNTING)), ort_cl.RunOptions()
    session.run(None, {"n": np.array(2), "x": f(3)})
    threading.Timer(0.2, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(errors.Cancelled):
        session.run(None, {"n": np.array(2**62), "x": f(3)}, options)
    np.testing.assert_array_equal(session.run(None, {"n": np.array(2), "x": np.zeros(3, np.float32)})[0], 2)


def test_scan_along_other_axes_and_backward():
    model = parse("""g (float[3] s, float[3,n] x) => (float[3] y, float[3,n] z) {
        y, z = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                           scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[3] v, float[3] item) => (float[3] w, float[3] out) { w = Sub(item, v)  out = Mul(w, s) }>
    }""")
    assert_agrees(model, *({"s": f(3), "x": f(3, n)} for n in (7, 1, 30)))


def test_functions_pass_attributes_on_and_have_defaults():
    model = parse("""g (float[n] x) => (float[n] y, float[n] z) { y = local.Twice<slope = 0.5>(x)  z = local.Leak(x) }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Twice <slope> (a) => (c) { b = local.Leak<by: float = @slope>(a)  c = local.Leak<by: float = @slope>(b) }
        <domain: "local", opset_import: ["" : 21]>
        Leak <by: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @by>(a) }""")
    assert_all_match(load(model).run(None, {"x": np.float32([-8, 3])}), [np.float32([-2, 3]), np.float32([-2, 3])])


def test_sequences_are_split_edited_and_joined():
    model = parse("""g (float[n,4] x, int64 i) => (float[4,m] y, seq(float[4]) rest, int64 length) {
        rows = SplitToSequence<keepdims = 0>(x)
        row = SequenceAt(rows, i)
        rest = SequenceErase(rows, i)
        negated = Neg(row)
        all = SequenceInsert(rest, negated)
        length = SequenceLength(rest)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(all)
    }""")
    session = assert_agrees(model, *({"x": f(n, 4), "i": np.array(i)} for n, i in [(3, 1), (40, -2), (1, 0)]))
    assert session.stats()["host_nodes"] == []
    with pytest.raises(errors.InvalidArgument, match=r"SequenceAt.*position 3 is out of range"):
        session.run(None, {"x": f(3, 4), "i": np.array(3)})


def test_an_optional_may_be_empty_or_left_out():
    model = parse("""g (optional(float[n]) x) => (bool has, optional(float[n]) y) {
        has = OptionalHasElement(x)
        y = Identity(x)
    }""")
    session = load(model)
    for feeds in ({}, {"x": None}, {"x": f(3)}):
        assert_all_match(session.run(None, feeds), [np.array(feeds.get("x") is not None), feeds.get("x")])


def test_strings_are_moved_compared_and_reported():
    model = parse("""g (string[n] x, int64[k] i, float[k] v) => (string[m] sorted, bool[k] same, float[k] numbers) {
        picked = Gather(x, i)
        sorted = Unique(picked)
        whole = Cast<to = 7>(v)
        spelt = Cast<to = 8>(whole)
        same = Equal(picked, spelt)
        numbers = Cast<to = 1>(picked)
    }""")
    feeds = {"x": np.array(["7", "-1e3", "INF"], object), "i": np.array([2, 0, 1, 0]), "v": np.float32([1, 7, 2, 8])}
    assert assert_agrees(model, feeds).stats()["host_nodes"] == ["Cast", "Equal", "Gather", "Unique"]
    with pytest.raises(errors.NotImplemented, match="host_evaluation is off"):
        load(model, host_evaluation=False).run(None, feeds)


def test_the_backend_runs_a_bare_node():
    (y,) = ort_cl.backend.run_node(onnx.helper.make_node("Sub", ["a", "b"], ["y"]), [np.int32([5, 1]), np.int32([2])])
    np.testing.assert_array_equal(y, np.int32([3, -1]), strict=True)
