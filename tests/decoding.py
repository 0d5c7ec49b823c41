"""Drives a decoder through the session API, which ort_cl and ONNX Runtime share."""

import copy
import json
import re

import numpy as np
import onnx
import onnxruntime

import ort_cl
from matching import FP16_MODEL, FP32_MODEL, INT8_MODEL, on_gpu

GENAI_FORMS = {
    "genai_llama_int4_cpu": FP32_MODEL,
    "genai_llama_int4_webgpu": FP16_MODEL,
    "genai_qwen2_fp16_cuda": FP16_MODEL,
    "genai_qwen2_fp32_cpu": FP32_MODEL,
    "genai_qwen2_int4_cpu": FP32_MODEL,
    "genai_qwen2_int4_cuda": FP16_MODEL,
    "genai_qwen2_int4_dml": FP16_MODEL,
    "genai_qwen2_int4_webgpu": FP16_MODEL,
}


def prompt_tolerance(form, runner, forms=GENAI_FORMS):
    """The int4 exports for CPUs allow int8 activations, which a GPU uses for a prompt."""
    return INT8_MODEL if form.endswith("int4_cpu") and on_gpu(runner) else forms[form]


def random_ids(*shape, seed=0):
    return np.random.default_rng(seed).integers(3, 320, size=shape)


def reference_session(model):
    """ONNX Runtime's CPU provider, kept from rounding activations to int8 and from saturating its int8 sums."""
    proto = onnx.load(model)
    for node in proto.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    # That entry acts only from the extended level. The top level fails on the fp16 models that its own converter makes.
    levels = onnxruntime.GraphOptimizationLevel
    integer = any(node.op_type == "MatMulInteger" for node in proto.graph.node)
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if integer else levels.ORT_ENABLE_BASIC
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def head_size(past, folder):
    if isinstance(past.shape[3], int):
        return past.shape[3]
    return json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]


def empty_past(past, folder, batch, window):
    """A recurrent state has one size, and so has the cache of a window in onnxruntime-genai's exports."""
    shape = past.shape[1:]
    if past.name.startswith("past_key_values"):
        shape = (shape[0], window * (shape[1] == "past_sliding_length"), head_size(past, folder))
    return np.zeros((batch, *shape), np.float16 if past.type == "tensor(float16)" else np.float32)


class Decoder:
    """Feeds each run's cache to the next."""

    def __init__(self, session, folder, batch=1, window=0):
        self._session = session
        self._mask = np.zeros((batch, 0), np.int64)
        pasts = [value for value in session.get_inputs() if value.name.startswith("past")]
        self._past = {past.name: empty_past(past, folder, batch, window) for past in pasts}

    def feed(self, ids, mask=1):
        """Runs [batch, length] more ids, which are padding where their mask is 0, and returns every output by name."""
        ids = np.asarray(ids, np.int64)
        self._mask = np.concatenate([self._mask, np.broadcast_to(mask, ids.shape)], axis=1)
        feeds = {"input_ids": ids, "attention_mask": self._mask, **self._past}
        positions = np.maximum(self._mask.cumsum(axis=1) - 1, 0)[:, -ids.shape[1] :]
        for value in self._session.get_inputs():
            if value.name == "position_ids":
                feeds[value.name] = np.stack([positions] * 3) if len(value.shape) == 3 else positions
        names = [value.name for value in self._session.get_outputs()]
        outputs = dict(zip(names, self._run(names, feeds), strict=True))
        self._past = {name: outputs[re.sub("^past(_key_values)?", "present", name)] for name in self._past}
        return outputs

    def copy(self):
        """Returns a decoder that goes on from the same cache."""
        return copy.copy(self)

    def _run(self, names, feeds):
        return self._session.run(names, feeds)


class DeviceDecoder(Decoder):
    """Keeps the outputs on the device, as OrtValues."""

    def _run(self, names, feeds):
        binding = self._session.io_binding()
        for name, value in feeds.items():
            (binding.bind_ortvalue_input if isinstance(value, ort_cl.OrtValue) else binding.bind_cpu_input)(name, value)
        for name in names:
            binding.bind_output(name, "opencl")
        self._session.run_with_iobinding(binding)
        return binding.get_outputs()


def reference_greedy(folder, prompt, count):
    """The tokens that ONNX Runtime's CPU provider chooses, ignoring end tokens."""
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    decoder, tokens = Decoder(session, folder), []
    while len(tokens) < count:
        tokens.append(int(decoder.feed([tokens[-1:] or prompt])["logits"][0, -1].argmax()))
    return tokens
