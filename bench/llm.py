"""Times language models through ort_cl.Generator, in their real shapes with random weights, and checks their logits.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/llm.py
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import ort_cl
from measuring import TOLERANCE, add_work_argument
from models import Model, logit_errors
from ort_cl import timing
from ort_cl.cli.arguments import add_option_argument
from ort_cl.formats import PRECISIONS
from reference import Array
from shapes import H100_BANDWIDTH, LLAMA_CPP_ON_H100, SHAPES

CHECKED_STEPS = 4
CONTEXT = 4096
COLUMNS = "{:<22} {:<19} {:>9} {:>10} {:>7} {:>7} {:>6} {:>9}"


def main() -> int:
    args = parse_arguments()
    start = time.perf_counter()
    models = [
        Model(shape, precision, args.layers or SHAPES[shape]["num_hidden_layers"], args.work)
        for shape in dict.fromkeys(args.models)
        for precision in dict.fromkeys(args.precisions)
    ]
    errors = build_and_check(models, args)
    note(f"Built and checked in {time.perf_counter() - start:.1f} s")

    results = []
    for model in models:
        results.append(measure(model, args) | errors[model])
        if not args.json:
            print_result(results[-1], heading=len(results) == 1)
    if args.json:
        print(json.dumps(results, indent=2))
    else:
        print_summary(results)
    note(f"Finished in {time.perf_counter() - start:.1f} s")
    wrong = [label(result) for result in results if not result["logits_match"]]
    if wrong:
        note(f"FAILED: the logits of {', '.join(wrong)} don't match the reference, so their speeds mean nothing")
    return 1 if wrong else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--models", nargs="+", choices=SHAPES, default=["llama-2-7b", "qwen2.5-0.5b"])
    add("--precisions", nargs="+", choices=PRECISIONS, default=["int4", "fp16"])
    add("--rows", nargs="+", type=row_name, default=["decode128", "decode3900", "prompt512"], help="decodeN or promptN")
    add("--layers", type=int, help="keep only this many layers")
    add("--tokens", type=int, default=96, help="tokens timed in each decoding run (default: %(default)s)")
    add("--repeats", type=int, default=3, help="runs whose median is reported; thrice as many for prompts")
    add("--check-prompt", type=int, default=200, help="the checked prompt's length (default: %(default)s)")
    add("--bandwidth", type=float, help=f"the device's GB/s, for the limit (default: {H100_BANDWIDTH} on an H100)")
    add_work_argument(parser)
    add("--json", action="store_true", help="print JSON, with each row's kernels, instead of the table")
    add_option_argument(parser)
    return parser.parse_args()


def row_name(text: str) -> str:
    if not re.fullmatch(r"(decode|prompt)[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"got {text!r}, want a name such as decode128 or prompt512")
    return text


def build_and_check(models: list[Model], args: argparse.Namespace) -> dict[Model, dict[str, Any]]:
    """Checks logits while the large models are being written. All of it ends before anything is timed."""
    # NumPy starts a thread for each core in every worker, and they would crowd each other out.
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    with ProcessPoolExecutor(len(models), multiprocessing.get_context("spawn")) as pool:
        references = {model: pool.submit(model.checked.reference, args.check_prompt, CHECKED_STEPS) for model in models}
        builds = [pool.submit(model.build) for model in models if model != model.checked]
        errors = {model: check(model.checked, *reference.result(), args) for model, reference in references.items()}
        for build in builds:
            build.result()
    return errors


def check(model: Model, ids: list[int], want: Array, args: argparse.Namespace) -> dict[str, Any]:
    with load(model, args) as generator:
        got = generator.logits(ids[:-CHECKED_STEPS], ids[-CHECKED_STEPS:])
    errors = logit_errors(got, want)
    match = bool((errors <= TOLERANCE[model.precision]).all())  # NaN fails too
    note(
        f"{model.shape} {model.precision}, {model.layers} layers: logit error {errors.max():.1e} "
        f"in {len(errors)} rows: {'ok' if match else 'WRONG'}"
    )
    return {"logit_error": float(errors.max()), "logits_match": match}


def load(model: Model, args: argparse.Namespace) -> ort_cl.Generator:
    return ort_cl.Generator(model.folder, options=dict(args.option), context_length=CONTEXT, speculate=0)


def measure(model: Model, args: argparse.Namespace) -> dict[str, Any]:
    stored, read = model.weight_bytes()
    peer = LLAMA_CPP_ON_H100.get((model.shape, model.precision), {}) if not args.layers else {}
    before, start = private_bytes(), time.perf_counter()
    with load(model, args) as generator:
        # Up to the first token, so that nothing put off until then escapes. The check has cached the programs.
        timing.time_to_first_token(generator, args.check_prompt)
        load_seconds = time.perf_counter() - start
        device = generator.stats()["device"]
        bandwidth = args.bandwidth or (H100_BANDWIDTH if "H100" in device else None)
        rows = []
        for name in args.rows:
            length = int(name.removeprefix("decode").removeprefix("prompt"))
            if name.startswith("decode"):
                rates = timing.decode_rates(generator, length, args.tokens, args.repeats)
                limit = bandwidth and bandwidth * 1e9 / (read + model.cache_bytes(length))
            else:
                rates, limit = timing.prompt_rates(generator, length, 3 * args.repeats), None
            stats = generator.stats()
            rows.append(
                {"row": name, "tokens_per_second": statistics.median(rates), "runs": rates, "limit": limit}
                | {"llama_cpp_on_h100": peer.get(name)}
                | {key: stats[key] for key in ("launches", "implementations")}
            )
        held, host_bytes = generator.stats(), private_bytes() - before
    return {
        "model": model.shape,
        "precision": model.precision,
        "layers": model.layers,
        "device": device,
        "rows": rows,
        "load_seconds": load_seconds,
        "llama_cpp_load_seconds": peer.get("load"),
        "device_bytes": held["device_bytes"],
        "host_bytes": host_bytes,
        "weight_and_cache_bytes": stored + held["cache_bytes"],
    }


def private_bytes() -> int:
    """The process's own memory, which leaves out the files that it maps."""
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def print_result(result: dict[str, Any], heading: bool) -> None:
    if heading:
        print(f"Tokens a second on {result['device']}; llama.cpp's figures were recorded on an H100\n")
        print(COLUMNS.format("Model", "Work", "ort_cl", "llama.cpp", "Ratio", "Limit", "Share", "Launches"))
    for row in result["rows"]:
        rate, peer, limit = row["tokens_per_second"], row["llama_cpp_on_h100"], row["limit"]
        work = row["row"].replace("decode", "decode after ").replace("prompt", "prompt of ")
        against_peer = (f"{peer:,}", f"{rate / peer:.2f}") if peer else ("", "")
        against_limit = (f"{limit:,.0f}", f"{rate / limit:.0%}") if limit else ("", "")
        print(COLUMNS.format(label(result), work, f"{rate:,.0f}", *against_peer, *against_limit, row["launches"]))
    sys.stdout.flush()


def print_summary(results: list[dict[str, Any]]) -> None:
    columns = "{:<22} {:>7} {:>10} {:>10} {:>18} {:>6} {:>8} {:>12}"
    headings = "Model", "Load s", "llama.cpp", "Device MB", "Weights+cache MB", "Ratio", "Host MB", "Logit error"
    print("\n" + columns.format(*headings))
    for result in results:
        held, needed = result["device_bytes"], result["weight_and_cache_bytes"]
        loading = f"{result['load_seconds']:.2f}", result["llama_cpp_load_seconds"] or ""
        memory = (
            f"{held / 1e6:,.0f}",
            f"{needed / 1e6:,.0f}",
            f"{held / needed:.2f}",
            f"{result['host_bytes'] / 1e6:,.0f}",
        )
        print(columns.format(label(result), *loading, *memory, f"{result['logit_error']:.1e}"))


def label(result: dict[str, Any]) -> str:
    return f"{result['model']} {result['precision']}"


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
