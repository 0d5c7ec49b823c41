"""Times one model in each weight format, with random weights, and checks its logits.

Needs the gguf package and no network. From a checkout, after `make library`:
    PYTHONPATH=python python3 bench/formats.py
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

import ort_cl
from measuring import TOLERANCE, add_work_argument
from models import Model
from ort_cl import timing
from ort_cl.cli.arguments import add_option_argument
from reference import Array
from shapes import H100_BANDWIDTH, SHAPES

GGUF_FILES = ["Q4_0", "Q4_K_M", "Q6_K", "Q8_0"]
PRECISIONS = ["int4", "int4-mixed", "int8", "bf16"]
CHECKED_PROMPT, CHECKED_STEPS, CHECKED_LAYERS = 200, 4, 2
PROMPT, DECODE_AFTER = 512, 128
# Where a block has its float16 numbers, and values that give its random weights a spread of about 0.02.
BLOCK_HALVES = {"Q4_0": {0: 4e-3}, "Q8_0": {0: 2.7e-4}, "Q4_K": {0: 8e-5, 2: 6e-4}, "Q6_K": {208: 1.5e-5}}
COLUMNS = "{:<12} {:>8} {:>6} {:>8} {:>14} {:>12}"


class Built(NamedTuple):
    path: Path
    stored: int
    # The bytes of weights that a decoding step reads.
    read: int


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--formats", nargs="+", choices=PRECISIONS + GGUF_FILES, default=PRECISIONS + GGUF_FILES)
    parser.add_argument("--model", choices=SHAPES, default="llama-2-7b")
    parser.add_argument("--bandwidth", type=float, default=H100_BANDWIDTH, help="the device's GB/s, for the limit")
    add_work_argument(parser)
    add_option_argument(parser)
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)
    models = [Model(args.model, name, SHAPES[args.model]["num_hidden_layers"], args.work) for name in args.formats]
    with ProcessPoolExecutor(2 * len(models), multiprocessing.get_context("spawn")) as pool:
        checks, files = pool.map(functools.partial(logit_error, args), models), pool.map(build, models)
        errors, built = list(checks), list(files)
    print(COLUMNS.format("Format", "Decode", "Share", "Prompt", "Memory / file", "Logit error"))
    for model, file, error in zip(models, built, errors, strict=True):
        with load(file.path, args) as generator:
            decode = statistics.median(timing.decode_rates(generator, DECODE_AFTER, 96, 3))
            prompt = statistics.median(timing.prompt_rates(generator, PROMPT, 5))
            stats = generator.stats()
        share = decode * (file.read + model.cache_bytes(DECODE_AFTER)) / (args.bandwidth * 1e9)
        memory = stats["device_bytes"] / (file.stored + stats["cache_bytes"])
        row = f"{decode:,.0f}", f"{share:.0%}", f"{prompt:,.0f}", f"{memory:.2f}", f"{error:.1e}"
        print(COLUMNS.format(model.precision, *row), flush=True)
    return 0 if all(error <= TOLERANCE["int4"] for error in errors) else 1


def load(path: Path, args: argparse.Namespace) -> ort_cl.Generator:
    return ort_cl.Generator(path, dict(args.option), context_length=4096, speculate=0)


def logit_error(args: argparse.Namespace, model: Model) -> float:
    """A GGUF file is compared with its weights as the gguf package decodes them, in float16."""
    # With all of the layers, it would be the file that another process is writing.
    small = Model(model.shape, model.precision, min(CHECKED_LAYERS, model.layers - 1), model.work)

    def logits(path: Path) -> Array:
        with load(path, args) as generator:
            return np.asarray(generator.logits(ids[:-CHECKED_STEPS], ids[-CHECKED_STEPS:]), np.float64)

    if model.precision in GGUF_FILES:
        ids = (
            np.random.default_rng(0).integers(model.config["vocab_size"], size=CHECKED_PROMPT + CHECKED_STEPS).tolist()
        )
        want = logits(write_gguf(small, decoded=True).path)
    else:
        ids, want = small.reference(CHECKED_PROMPT, CHECKED_STEPS)
    return float(np.abs(logits(build(small).path) - want).max() / np.abs(want).max())


def build(model: Model) -> Built:
    if model.precision in GGUF_FILES:
        return write_gguf(model)
    model.build()
    return Built(model.folder, *model.weight_bytes())


def write_gguf(model: Model, decoded: bool = False) -> Built:
    config, path = model.config, Path(f"{model.folder}{'-decoded' * decoded}.gguf")
    hidden, mlp, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(model.layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(mlp)
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    matrices = {"token_embd": (vocabulary, hidden), "output": (vocabulary, hidden)}
    layer = {"attn_q": (hidden, hidden), "attn_k": (keys, hidden), "attn_v": (keys, hidden)}
    layer |= {"attn_output": (hidden, hidden), "ffn_gate": (mlp, hidden), "ffn_up": (mlp, hidden)}
    layer |= {"ffn_down": (hidden, mlp)}
    norms, six_bits = ["output_norm"], {"output"}
    for i in range(model.layers):
        matrices |= {f"blk.{i}.{name}": shape for name, shape in layer.items()}
        norms += [f"blk.{i}.attn_norm", f"blk.{i}.ffn_norm"]
        if i % 2:  # Q4_K_M gives half of these more bits.
            six_bits |= {f"blk.{i}.attn_v", f"blk.{i}.ffn_down"}
    sizes = {}
    for name, shape in matrices.items():
        kind = model.precision.replace("Q4_K_M", "Q6_K" if name in six_bits else "Q4_K")
        data = random_blocks(name.rpartition(".")[2], kind, *shape)
        sizes[name], stored_as = data.nbytes, gguf.GGMLQuantizationType[kind]
        if decoded:
            writer.add_tensor(f"{name}.weight", gguf.dequantize(data, stored_as).astype(np.float16))
        else:
            writer.add_tensor(f"{name}.weight", data, raw_dtype=stored_as)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(hidden, np.float32))
    if not path.is_file():
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return Built(path, sum(sizes.values()), sum(sizes.values()) - sizes["token_embd"])


@functools.cache
def random_blocks(role: str, kind: str, rows: int, columns: int) -> np.typing.NDArray[Any]:
    length, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    rng = np.random.default_rng(list(role.encode()))
    blocks = rng.integers(256, size=(rows * columns // length, size), dtype=np.uint8)
    signs = rng.choice([-1, 1], (len(blocks), 1))
    for offset, value in BLOCK_HALVES[kind].items():
        blocks[:, offset : offset + 2] = (signs * value).astype(np.float16).view(np.uint8)
    return blocks.reshape(rows, -1)


if __name__ == "__main__":
    sys.exit(main())
