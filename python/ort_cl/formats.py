"""The precisions that a checkpoint can run in, or be converted to."""

PRECISIONS = ("fp32", "fp16", "bf16", "int8", "int4", "int4-mixed", "int4-plain")
