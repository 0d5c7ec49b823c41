"""Times fourteen models, or single operators, in fp16 beside torch.compile and PyTorch's CUDA graph.

Needs PyTorch, torchvision, transformers and timm, and no network. After `make library`:

    PYTHONPATH=python python3 bench/survey.py models
    PYTHONPATH=python python3 bench/survey.py operators

Each case is exported and compiled in a process of its own, and they take turns to be timed.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import statistics
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ort_cl
import single
import zoo
from measuring import TOLERANCE, add_work_argument, bound_run, empty_caches, median_time, relative_error
from ort_cl.cli.arguments import add_option_argument

SUITES: dict[str, tuple[Any, Any]] = {"models": (zoo.ZOO, zoo.build), "operators": (single.OPERATORS, single.build)}
COLUMNS = "{:<15} {:>8} {:>8} {:>8} {:>6} {:>9} {:>8} {:>8}"
Row = dict[str, Any]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("suite", choices=SUITES)
    add("cases", nargs="*", help="only these")
    meaning = "what to compare with: recorded figures from an H100, a CUDA graph, or that and torch.compile"
    add("--against", choices=["recorded", "graph", "compile"], default="compile", help=meaning)
    add("--kernels", type=int, default=0, metavar="N", help="also print each case's N slowest kinds of kernel")
    add("--cold", action="store_true", help="first time each case's first result, alone and with empty caches")
    add("--export-only", action="store_true")
    add("--json", type=Path, help="also write the rows to this file")
    add_work_argument(parser)
    add_option_argument(parser)
    args = parser.parse_args()
    names = args.cases or list(SUITES[args.suite][0])
    if unknown := set(names) - set(SUITES[args.suite][0]):
        parser.error(f"there is no case {sorted(unknown)}; choose from {list(SUITES[args.suite][0])}")

    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(len(names), spawn) as pool:
        turn, together = manager.Lock(), manager.Barrier(len(names))
        rows = [job.result() for job in [pool.submit(attempt, name, args, turn, together) for name in names]]
    if args.json:
        args.json.write_text(json.dumps(rows, indent=2))
    return report(rows)


def report(rows: list[Row]) -> int:
    print("Median milliseconds in fp16, with inputs and outputs on the device")
    print(COLUMNS.format("Case", "ort_cl", "Graph", "Compiled", "Ratio", "Launches", "First, s", "Error"))
    timed = [row for row in rows if "ort_cl" in row]
    for row in timed:
        if rivals := [row[key] for key in ("graph", "compiled", "recorded") if key in row]:
            row["ratio"] = row["ort_cl"] / min(rivals)
        cells = {"ort_cl": ".3f", "graph": ".3f", "compiled": ".3f", "ratio": ".2f", "launches": "d", "first": ".1f"}
        shown = [format(row[key], style) if key in row else "" for key, style in (cells | {"error": ".1e"}).items()]
        print(COLUMNS.format(row["case"], *shown), *row.get("kernels", []), sep="\n    ")
    if ratios := [row["ratio"] for row in timed if "ratio" in row]:
        print(f"Geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")
    wrong = [row for row in rows if "failure" in row or not row.get("error", 0) <= TOLERANCE["fp16"]]  # NaN fails too
    for row in wrong:
        print(f"FAILED: {row['case']}: {row.get('failure', 'it does not match PyTorch')}", file=sys.stderr)
    return 1 if wrong else 0


def attempt(name: str, args: argparse.Namespace, turn: Any, together: Any) -> Row:
    """Every case ends a stage before any begins the next, so that nothing compiles while another is timed."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    case, freely = Case(name, args), contextlib.nullcontext()
    stages = [(case.export, freely), (case.start, turn if args.cold else freely), (case.prepare_rivals, freely)]
    with empty_caches() if args.cold else freely:
        for stage, lock in stages[:1] if args.export_only else [*stages, (case.measure, turn)]:
            try:
                if "failure" not in case.row:
                    with lock:
                        stage()
            except Exception as error:  # The other cases still count.
                case.row["failure"] = f"{type(error).__name__}: {error}"[:400]
            together.wait()
    return case.row


class Case:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name, self.args, self.path = name, args, args.work / f"{args.suite}-{name}.onnx"
        self.row: Row = {"case": name}
        self.rivals: dict[str, Callable[[], object]] = {}
        self.options = dict(args.option)

    def export(self) -> None:
        """Keeps the inputs and the result in fp32 beside the model, so that later runs needn't build it."""
        if self.path.exists():
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        model, given = self.build()
        feeds, partial = {f"input{i}": x.cpu().numpy() for i, x in enumerate(given)}, self.path.with_suffix(".partial")
        names = {"input_names": list(feeds), "output_names": ["output"]}
        torch.onnx.export(model, tuple(given), str(partial), **names, opset_version=17, dynamo=False)
        want = model.float()(*(x.float() if x.is_floating_point() else x for x in given))
        np.savez(self.path.with_suffix(".npz"), want=want.cpu().numpy(), **feeds)
        partial.rename(self.path)

    def build(self) -> tuple[Any, list[Any]]:
        model, given = SUITES[self.args.suite][1](self.name)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return model.to(device).half(), [(x.half() if x.is_floating_point() else x).to(device) for x in given]

    def start(self) -> None:
        self.feeds = dict(np.load(self.path.with_suffix(".npz")))
        want = self.feeds.pop("want")
        if not self.args.cold:  # The cases share the cores.
            self.options.setdefault("compilers", "2")
        start = time.perf_counter()
        self.session = ort_cl.InferenceSession(self.path, provider_options=[self.options])
        self.run, output = bound_run(self.session, **self.feeds)
        self.row |= {"first": time.perf_counter() - start, "error": relative_error(output.numpy(), want)}

    def prepare_rivals(self) -> None:
        if self.args.against == "recorded":
            if self.args.suite == "models":
                self.row["recorded"] = zoo.ZOO[self.name].recorded
            return
        torch.backends.cudnn.benchmark = True
        model, given = self.build()
        if self.args.suite == "models":
            model = model.to(memory_format=torch.channels_last)
            given = [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in given]
        self.rivals["graph"] = replayed(model, given, capture=self.name != "suppression")  # That one reads a size back.
        if self.args.against == "compile" and self.name not in ("lstm", "gru", "suppression"):
            self.rivals["compiled"] = replayed(torch.compile(model, options={"freezing": True}), given)

    def measure(self) -> None:
        self.row |= {key: median_time(run) for key, run in {"ort_cl": self.run, **self.rivals}.items()}
        self.row["launches"] = self.session.stats()["launches"]
        if self.args.kernels:
            session = ort_cl.InferenceSession(self.path, provider_options=[self.options | {"profile": "1"}])
            for _ in range(2):
                session.run(None, self.feeds)
            self.row["kernels"] = slowest(session.stats()["kernels"], self.args.kernels)


def slowest(kernels: list[Row], count: int) -> list[str]:
    micros: Counter[str] = Counter()
    kinds = [f"{k['implementation']} {[t['shape'] for t in k['tensors'] if t['written']][-1]}" for k in kernels]
    for kind, kernel in zip(kinds, kernels, strict=True):
        micros[kind] += round(kernel["nanoseconds"] / 1000)
    return [f"{total:>5} us in {kinds.count(kind):>2} of {kind}" for kind, total in micros.most_common(count)]


def replayed(model: Any, given: list[Any], capture: bool = True) -> Callable[[], object]:
    """Returns a run that waits for its result. Without a GPU there is no graph to capture."""
    with torch.no_grad():
        for _ in range(3):
            model(*given)
        if not torch.cuda.is_available():
            return lambda: model(*given)
        if not capture:
            return lambda: (model(*given), torch.cuda.synchronize())
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(*given)
    return lambda: (graph.replay(), torch.cuda.synchronize(), model, given)  # The graph needs both to stay alive.


if __name__ == "__main__":
    sys.exit(main())
