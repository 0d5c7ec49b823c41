"""Small models that would cost unbounded time, memory or stack. The reader's own refusals are tested in core/onnx."""

import os
import re
import resource

import numpy as np
import onnx
import pytest
from onnx import helper

import ort_cl
from graphs import load, parse
from processes import in_new_process, status

X = np.ones((2, 3), np.float32)


def graph(body, inputs="float[n,m] x"):
    return parse(f"g ({inputs}) => (y) {{ {body} }}")


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def repeated(first, step, count, last):
    """Each step reads {a} and makes {b}. The first makes v0, and the last reads {a}."""
    steps = (step.format(a=f"v{i}", b=f"v{i + 1}") for i in range(count))
    return graph("\n".join([first, *steps, last.format(a=f"v{count}")]))


def functions(*bodies):
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    return "".join(f"{header} f{i} {body}" for i, body in enumerate(bodies))


def doubling_functions():
    doubling = (f"(a) => (c) {{ b = local.f{i + 1}(a) c = local.f{i + 1}(b) }}" for i in range(40))
    return parse("g (float[n,m] x) => (y) { y = local.f0(x) }" + functions(*doubling, "(a) => (b) { b = Neg(a) }"))


def subgraph_that_holds_itself():
    branch = "If<then_branch: graph = @branch, else_branch: graph = @branch>"
    main = f"g (float[n,m] x) => (y) {{ y = local.f0<branch = inner () => (z) {{ z = {branch}(x) }}>(x) }}"
    return parse(main + functions(f"<branch> (x) => (y) {{ y = {branch}(x) }}"))


def too_many_nodes():
    node = onnx.GraphProto(node=[helper.make_node("Relu", [], [])]).SerializeToString()
    model = graph("y = Relu(x)")
    model.graph.MergeFromString(node * (1 << 20))
    return model


BIG = ints("big", 1 << 30) + "v0 = ConstantOfShape(big)\n"
CUBE = ints("a", 1 << 30, 1, 1) + ints("b", 1 << 30, 1) + "p = ConstantOfShape(a) q = ConstantOfShape(b)\n" + BIG
REFUSED = {
    "a function that calls itself": (
        lambda: parse("g (float[n,m] x) => (y) { y = local.f0(x) }" + functions("(a) => (b) { b = local.f0(a) }")),
        "calls itself",
    ),
    "functions that double": (doubling_functions, "expand to more than 1048576 nodes"),
    "a subgraph that holds itself": (subgraph_that_holds_itself, "nest more than 64 deep"),
    "too many nodes": (too_many_nodes, "limit of 1048576 nodes"),
    "a rank that grows": (
        lambda: repeated(ints("axis", 0) + "v0 = Neg(x)", "{b} = Unsqueeze({a}, axis)", 100, "y = Neg({a})"),
        "rank of 33 is above the limit",
    ),
    "a shape of 60,000 sizes": (lambda: graph(ints("s", *[1] * 60_000) + "y = ConstantOfShape(s)"), "rank of 60000"),
    "a size that doubles": (
        lambda: repeated("v0 = Neg(x)", "{b} = Concat<axis = 0>({a}, {a})", 70, "y = Neg({a})"),
        "too large for a tensor",
    ),
    "a count that overflows": (lambda: graph(CUBE + "r = Add(p, q) y = Add(r, v0)"), "too large for a tensor"),
    "a sum of too many terms": (
        lambda: graph(BIG + ints("s", 8, 1) + "t = ConstantOfShape(s) u = Add(t, v0) y = ReduceSum(u)"),
        r"more than 2\^31-1",
    ),
    "a polynomial that is squared": (
        lambda: repeated("s = Shape(x) v0 = ReduceSum(s)", "{b} = Mul({a}, {a})", 60, "y = ConstantOfShape({a})"),
        "product of sizes",
    ),
    "an output above the cap": (
        lambda: graph(ints("s", (1 << 31) - 1) + "y = ConstantOfShape<value = double[1] {1}>(s)"),
        "17179869176 bytes",
    ),
    "a string that doubles": (
        lambda: repeated(
            'v0 = Constant<value_string = "ab">()', "{b} = StringConcat({a}, {a})", 60, "y = Identity({a})"
        ),
        "limit of 268435456 bytes",
    ),
    "an attribute of the wrong type": (lambda: graph("y = Softmax<axis = 1.5>(x)"), '"axis" is float, want int'),
}


def attempt_under_a_cap():
    """Returns each model's error, and that the process still works. Going past the cap would end it."""
    models = {name: build().SerializeToString() for name, (build, _) in REFUSED.items()}
    good, messages = load(graph("y = Neg(x)")), {}
    good.run(None, {"x": X})
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (3 << 29), -1))
    for name, model in models.items():
        try:
            ort_cl.InferenceSession(model).run(None, {"x": X})
        except ort_cl.errors.Error as error:
            messages[name] = str(error)
    np.testing.assert_array_equal(good.run(None, {"x": X})[0], -X)
    return messages


@pytest.fixture(scope="module")
def messages():
    return in_new_process(attempt_under_a_cap, timeout=200)


@pytest.mark.parametrize("name", REFUSED)
def test_refused_under_a_cap_on_memory(name, messages):
    assert re.search(REFUSED[name][1], messages[name])


def test_a_constant_too_large_to_fold_is_computed_on_the_device():
    fill = ints("s", 4096, 4096) + "ones = ConstantOfShape<value = float[1] {1}>(s)"
    size = "top = ReduceMax<keepdims = 0>(ones) three = Constant<value_floats = [3.0]>() size = Mul(top, three)"
    session = load(graph(f"{fill} {size} shape = Cast<to = 7>(size) y = ConstantOfShape(shape)"))
    assert session.run(None, {"x": X})[0].tolist() == [0, 0, 0]
    assert session.stats()["launches"] > 1


def test_nested_scans_are_not_all_written_out():
    def counting(depth):
        """Adds 1 to its state 4 ** depth times."""
        if depth == 0:
            return "t0 = Add(s0, one)"
        body = f"b (float s{depth - 1}, float e{depth}) => (float t{depth - 1}) {{ {counting(depth - 1)} }}"
        return f"t{depth} = Scan<num_scan_inputs = 1, body = {body}>(s{depth}, four)"

    constants = "one = Constant<value_float = 1.0>() four = Constant<value_floats = [0.0, 0.0, 0.0, 0.0]>()"
    session = load(graph(f"{constants} {counting(5)} y = Identity(t5)", "float s5"))
    assert session.run(None, {"s5": 0.5})[0] == 4**5 + 0.5


def test_names_never_reach_a_kernel(tmp_path):
    """A program is cached under its source and build options, so one that isn't built again has the same ones."""

    def run(name):
        model = graph("p = Gather(w, i) q = Softmax(p) y = MatMul(q, x)", "float[n,m] x, int64[k] i")
        g, renamed = model.graph, lambda old: f"{name}{old}"
        g.initializer.append(onnx.numpy_helper.from_array(np.eye(2, dtype=np.float32), "w"))
        for node in g.node:
            node.name, node.input[:], node.output[:] = name, map(renamed, node.input), map(renamed, node.output)
        for named in (g, *g.input, *g.output, *g.initializer):
            named.name = renamed(named.name)
        g.input[0].type.tensor_type.shape.dim[1].dim_param = model.producer_name = name
        session = load(model, cache_dir=tmp_path / "cache")
        np.testing.assert_allclose(session.run(None, {f"{name}x": X, f"{name}i": [1, 0]})[0], X, 1e-5)
        with pytest.raises(ort_cl.InvalidArgument, match="out of range"):
            session.run(None, {f"{name}x": X, f"{name}i": [1, 2]})
        return session.stats()["programs_built"]

    assert run("plain") > 0
    files = sorted(tmp_path.rglob("*"))
    assert run('../*/ }\n#error "名前" -DX=%s ') == 0
    assert sorted(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("rows", [2, 8192])
def test_a_file_that_is_rewritten_before_the_first_run(rows, tmp_path):
    """A small file has been copied. A large one is mapped, so it may be replaced but not written to."""
    path, model = tmp_path / "model.onnx", graph("y = Gather(w, i)", "int64 i")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((rows, 1024), 7, np.float32), "w"))
    onnx.save(model, path)
    replaced = ort_cl.InferenceSession(path)
    onnx.save(model, tmp_path / "new.onnx")
    os.replace(tmp_path / "new.onnx", path)
    truncated = ort_cl.InferenceSession(path)
    path.write_bytes(b"")

    assert (replaced.run(None, {"i": 1})[0] == 7).all()
    if rows == 2:
        assert (truncated.run(None, {"i": 1})[0] == 7).all()
    else:
        with pytest.raises(ort_cl.InvalidArgument, match="changed before its weights had been read"):
            truncated.run(None, {"i": 1})
