"""What a converted model's folder holds. Kept apart so that finding one doesn't import the converter."""

# Raise this whenever the converter's output changes, so that cached conversions are made again.
FORMAT_VERSION = 1

PRECISIONS = ("fp32", "fp16", "int4")

# What a checkpoint has beside its weights, which a conversion copies.
COMPANION_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
# What an ONNX model may have beside it.
ONNX_COMPANION_FILES = (*COMPANION_FILES, "genai_config.json")
