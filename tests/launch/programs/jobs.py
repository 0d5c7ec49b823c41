"""Python programs that know nothing of ort_cl: jobs.py JOB SOURCE. Each prints its results as JSON."""

import json
import multiprocessing
import sys

import numpy as np


def sherpa_onnx(model):
    import sherpa_onnx as sherpa

    config = sherpa.OfflineSpeechDenoiserConfig()
    config.model.gtcrn.model = model
    seconds = np.arange(4000) / 16000
    voice = sum(np.sin(2 * np.pi * 140 * k * seconds) / k for k in range(1, 12)) * np.sin(4 * np.pi * seconds) / 4
    noisy = voice + np.random.default_rng(0).normal(0, 0.02, len(seconds))
    return {"samples": list(sherpa.OfflineSpeechDenoiser(config).run(noisy.astype(np.float32), 16000).samples)}


def genai(folder):
    import onnxruntime_genai as og

    model = og.Model(folder)
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(max_length=12, min_length=12, do_sample=False)
    generator = og.Generator(model, parameters)
    generator.append_tokens(np.array([5, 17, 200, 3], np.int32))
    logits = generator.get_output("logits").ravel().tolist()
    while not generator.is_done():
        generator.generate_next_token()
    return {"logits": logits, "tokens": generator.get_sequence(0).tolist()}


def read_text(text):
    import cv2
    from rapidocr import RapidOCR

    image = np.full((64, 256, 3), 255, np.uint8)
    cv2.putText(image, text, (8, 44), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 2)
    found = RapidOCR(params={"Det.limit_side_len": 64})(image)
    return {"text": list(found.txts), "scores": list(found.scores), "boxes": found.boxes.tolist()}


def rapidocr(text):
    import onnxruntime

    onnxruntime.get_available_providers()  # as programs do before they fork
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(read_text, (text,))


def pipeline(model):
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    rows = np.random.default_rng(1).normal(size=(50, session.get_inputs()[0].shape[1])).astype(np.float32)
    labels, chances = session.run(None, {"X": rows})
    return {"labels": labels.tolist(), "chances": [list(row.values()) for row in chances]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
