"""Drives a decoder through the session API, which ort_cl and ONNX Runtime share."""

import json

import numpy as np
import onnx
import onnxruntime


def reference_session(model):
    """ONNX Runtime's CPU provider, kept from rounding activations to int8."""
    proto = onnx.load(model)
    for node in proto.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])


class Decoder:
    """Feeds each run's cache to the next."""

    def __init__(self, session, folder, batch=1):
        decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
        empty = (batch, decoder["num_key_value_heads"], 0, decoder["head_size"])
        self._session = session
        self._length = 0
        self._past = {
            value.name: np.zeros(empty, np.float16 if value.type == "tensor(float16)" else np.float32)
            for value in session.get_inputs()
            if value.name.startswith("past_key_values")
        }

    def feed(self, ids):
        """Runs [batch, length] more ids, and returns every output by name."""
        ids = np.asarray(ids, np.int64)
        batch, length = ids.shape
        positions = np.tile(np.arange(self._length, self._length + length), (batch, 1))
        self._length += length
        feeds = {"input_ids": ids, "attention_mask": np.ones((batch, self._length), np.int64), **self._past}
        if any(value.name == "position_ids" for value in self._session.get_inputs()):
            feeds["position_ids"] = positions
        names = [value.name for value in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(None, feeds), strict=True))
        self._past = {name: outputs[name.replace("past_key_values", "present")] for name in self._past}
        return outputs


def reference_greedy(folder, prompt, count):
    """The tokens that ONNX Runtime's CPU provider chooses, ignoring end tokens."""
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    decoder, tokens = Decoder(session, folder), []
    while len(tokens) < count:
        tokens.append(int(decoder.feed([tokens[-1:] or prompt])["logits"][0, -1].argmax()))
    return tokens
