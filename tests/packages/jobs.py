"""What users do with packages that are built on onnxruntime: jobs.py JOB FOLDER OUT.npz [PROVIDER].

Nothing here knows of ort_cl, except that a PROVIDER is registered first.
"""

import gc
import sys
from pathlib import Path

import numpy as np
import onnxruntime

SENTENCE = "The quick brown fox jumps over the lazy dog."


def magika(_):
    from magika import Magika

    model = Magika()
    files = [Path(__file__), Path(__file__).parents[2] / "README.md", Path(__file__).parents[2] / "session.go"]
    results = [model.identify_bytes(file.read_bytes()) for file in files]
    return model, {"labels": [str(r.output.label) for r in results], "scores": [r.score for r in results]}


def fastembed(folder, **providers):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, specific_model_path=folder, **providers)
    return model, {"vectors": list(model.embed([SENTENCE, "A fast fox leaps over a dog.", "Stocks fell."]))}


def piper(voice):
    from piper import PiperVoice, SynthesisConfig

    model = PiperVoice.load(voice)
    chunks = model.synthesize(SENTENCE, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return model, {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}


def faster_whisper(speech):
    from faster_whisper import vad

    audio = np.load(speech)
    spans = [[span["start"], span["end"]] for span in vad.get_speech_timestamps(audio)]
    return vad, {"spans": spans, "chances": vad.get_vad_model()(audio[: len(audio) // 512 * 512])}


def optimum(folder, **providers):
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model, tokenizer = ORTModelForCausalLM.from_pretrained(folder, **providers), AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    text = tokenizer.decode(model.generate(**prompt, max_new_tokens=8, do_sample=False)[0])
    return model, {"text": text, "logits": model(**prompt).logits.numpy()}


if __name__ == "__main__":
    job, source, out, *providers = sys.argv[1:]
    if providers:
        import ort_cl

        ort_cl.register()
    keep_alive, results = globals()[job](source, **({"providers": providers} if providers else {}))
    used = {item.get_providers()[0] for item in gc.get_objects() if type(item) is onnxruntime.InferenceSession}
    np.savez(out, providers=sorted(used), **results)
