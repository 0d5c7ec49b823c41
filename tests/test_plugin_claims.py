"""The plugin takes only the nodes that it can run, and that are worth their copies."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from graphs import assert_all_match, parse, reference, single
from plugin_sessions import PROVIDER, load_on_plugin

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def left_to_the_cpu(model, feeds, tmp_path, **provider_options):
    """Checks a first run against the CPU's, and returns the operators that stayed there."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = load_on_plugin(model.SerializeToString(), only=False, options=options, **provider_options)
    assert_all_match(session.run(None, feeds), reference(model).run(None, feeds))
    nodes = [event["args"] for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
    return sorted(node["op_name"] for node in nodes if node["provider"] != PROVIDER)


def test_small_islands_stay_on_the_cpu_and_large_ones_do_not(tmp_path):
    model = parse("""g (float[n,512] x) => (float[n,256] y) {
        a = Abs(x)
        b = ai.onnx.ml.Normalizer<norm = "L1">(a)
        c = MatMul(b, w)
        d = Neg(c)
        e = ai.onnx.ml.Normalizer<norm = "L2">(d)
        y = Sigmoid(e) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(512, 256), "w"))
    left = left_to_the_cpu(model, {"x": normal(2, 512)}, tmp_path, small_islands="0")
    assert left == ["Abs", "Normalizer", "Normalizer", "Sigmoid"]


def test_a_tensor_that_no_buffer_can_hold_stays_on_the_cpu(tmp_path):
    model, feeds = single("Relu", [normal(1 << 19)], fixed=True)
    assert left_to_the_cpu(model, feeds, tmp_path, limits="max_alloc=1M") == ["Relu"]


def test_a_scan_whose_batch_the_engine_might_refuse_stays_on_the_cpu(tmp_path):
    graph = """g (float[n,2] start, float[n,3,2] x) => (float[n,2] y) {
        y = Scan<num_scan_inputs = 1, body = b (float[2] s, float[2] row) => (float[2] t) {
            t = Add(s, row) }>("", start, x)
    }"""
    assert "Scan" in left_to_the_cpu(parse(graph, opset=8), {"start": normal(300, 2), "x": normal(300, 3, 2)}, tmp_path)
