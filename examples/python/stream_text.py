"""Streams an answer. The optional argument is a model: an .onnx file, a folder or a Hugging Face id."""

import sys

import ort_cl

if len(sys.argv) > 1:
    generator = ort_cl.Generator(sys.argv[1])
else:
    generator = ort_cl.Generator("HuggingFaceTB/SmolLM2-135M-Instruct", precision="fp16")

messages = [{"role": "user", "content": "What is the capital of France?"}]
for text in generator.stream(messages, max_new_tokens=32, temperature=0):
    print(text, end="", flush=True)
print()
