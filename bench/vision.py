"""Times vision and encoder models beside PyTorch on the same NVIDIA GPU, and checks their outputs against it.

Needs PyTorch with CUDA, and no network. After `make library`:  PYTHONPATH=python python3 bench/vision.py
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import networks
import ort_cl
from measuring import TOLERANCE, add_work_argument, bound_run, median_time, relative_error
from ort_cl.cli.arguments import add_option_argument

DTYPES = {"fp16": torch.float16, "fp32": torch.float32}
COLUMNS = "{:<13} {:<5} {:>5} {:>8} {:>8} {:>8} {:>6} {:>9} {:>8}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--models", nargs="+", choices=networks.NETWORKS, default=list(networks.NETWORKS))
    add("--precisions", nargs="+", choices=DTYPES, default=list(DTYPES))
    add("--batches", nargs="*", type=int, default=[1, 32], help="give none to only export the models")
    add_work_argument(parser)
    add("--json", type=Path, help="also write the rows to this file")
    add_option_argument(parser)
    args = parser.parse_args()

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    wanted = [(name, precision) for name in args.models for precision in args.precisions]
    with ProcessPoolExecutor(len(wanted), multiprocessing.get_context("spawn")) as pool:
        exports = [pool.submit(export, name, precision, args.work) for name, precision in wanted]
        paths = [future.result() for future in exports]

    print("Median milliseconds, with inputs and outputs on the device")
    print(COLUMNS.format("Model", "", "Batch", "ort_cl", "Eager", "Graph", "Ratio", "Launches", "Error"))
    rows = []
    for (name, precision), path in zip(wanted, paths, strict=True):
        session, model = ort_cl.InferenceSession(path, provider_options=[dict(args.option)]), networks.build(name)
        for batch in args.batches:
            rows.append(row := measure(session, model, name, precision, batch))
            times = (f"{row[key]:.3f}" for key in ("ort_cl", "eager", "graph"))
            cells = f"{row['ratio']:.2f}", row["launches"], f"{row['error']:.1e}"
            print(COLUMNS.format(name, precision, batch, *times, *cells), flush=True)
    if rows:
        print(f"Geometric mean of the ratios: {statistics.geometric_mean(row['ratio'] for row in rows):.2f}")
    if args.json:
        args.json.write_text(json.dumps(rows, indent=2))
    wrong = [row for row in rows if not row["error"] <= TOLERANCE[row["precision"]]]  # NaN fails too
    for row in wrong:
        print(
            f"FAILED: {row['model']} {row['precision']} at batch {row['batch']} doesn't match PyTorch", file=sys.stderr
        )
    return 1 if wrong else 0


def export(name: str, precision: str, work: Path) -> Path:
    path = work / f"{name}-{precision}.onnx"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        torch.set_num_threads(2)
        feeds, partial = networks.inputs(name, 2, DTYPES[precision]), path.with_suffix(".partial")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                networks.build(name).to("cuda", DTYPES[precision]),
                tuple(value.cuda() for value in feeds.values()),
                str(partial),
                input_names=list(feeds),
                output_names=["output"],
                dynamic_axes={key: {0: "batch"} for key in [*feeds, "output"]},
                opset_version=17,
                dynamo=False,
            )
        partial.rename(path)
    return path


def measure(session: ort_cl.InferenceSession, model: Any, name: str, precision: str, batch: int) -> dict[str, Any]:
    feeds = networks.inputs(name, batch, DTYPES[precision])
    run, output = bound_run(session, **{key: value.numpy() for key, value in feeds.items()})
    ours = median_time(run)

    # The reference has the exported weights, and computes in fp32.
    given = [value.cuda() for value in feeds.values()]
    want = model.to("cuda", DTYPES[precision]).float()(*(x.float() if x.is_floating_point() else x for x in given))
    error = relative_error(output.numpy(), want.cpu().numpy())
    eager, graph = pytorch_times(model.to(DTYPES[precision]), given, channels_last=precision == "fp16")
    times = {"ort_cl": ours, "eager": eager, "graph": graph, "ratio": ours / min(eager, graph)}
    facts = {"launches": session.stats()["launches"], "error": error}
    return {"model": name, "precision": precision, "batch": batch, **times, **facts}


def pytorch_times(model: Any, given: list[torch.Tensor], channels_last: bool) -> tuple[float, float]:
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
        given = [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in given]
    with torch.inference_mode():
        eager = median_time(lambda: (model(*given), torch.cuda.synchronize()))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(*given)
        return eager, median_time(lambda: (graph.replay(), torch.cuda.synchronize()))


if __name__ == "__main__":
    sys.exit(main())
