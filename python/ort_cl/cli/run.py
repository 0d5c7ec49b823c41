"""Run a model once, and compare it with onnxruntime if asked."""

from __future__ import annotations

import argparse
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Fail
from ..extras import needs
from ..progress import working
from ..saving import whole_file
from ..session import InferenceSession
from .arguments import add_option_argument
from .feeds import Feeds, add_feed_arguments, make_feeds


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an .onnx file")
    add_feed_arguments(parser)
    add_option_argument(parser)
    parser.add_argument("--save", type=Path, metavar="FILE.npz", help="write the outputs")
    parser.add_argument("--check", action="store_true", help="compare with onnxruntime, and find where they differ")
    meaning = "for --check; 0.001 of the largest magnitude, or 0.02 for an fp16 model and 0.06 for an int8 one"
    parser.add_argument("--tolerance", type=float, metavar="X", help=meaning)


def run(args: argparse.Namespace) -> None:
    if args.save and args.save.exists():
        raise FileExistsError(f"{args.save}: already exists; remove it or choose another name")
    session = InferenceSession(args.model, provider_options=[dict(args.option)])
    feeds = make_feeds(session, args)
    with working("Running; the first use also compiles kernels"):
        results = dict(zip((value.name for value in session.get_outputs()), session.run(None, feeds), strict=True))
    print(f"Device: {session.stats()['device']}", file=sys.stderr)
    arrays = Feeds()
    for name, result in results.items():
        parts = {f"{name}[{i}]": part for i, part in enumerate(result)} if isinstance(result, list) else {name: result}
        arrays |= {name: part for name, part in parts.items() if part is not None}
    for name, array in arrays.items():
        print(f"{name!r}: {array.dtype} {list(array.shape)}\n{np.array2string(array, threshold=24, edgeitems=2)}")
    if args.save:
        _save(args.save, arrays)
    if args.check:
        _check(args, feeds, results)


def _save(path: Path, arrays: Feeds) -> None:
    """np.savez takes names as keywords, so it can't write an output called "file"."""
    with whole_file(path, "xb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)


def _check(args: argparse.Namespace, feeds: Feeds, results: dict[str, Any]) -> None:
    with needs("--check", "pip install onnx onnxruntime"):
        from ..compare import Reference

        reference = Reference(args.model, feeds)
    tolerance = reference.tolerance() if args.tolerance is None else args.tolerance
    with working("Running onnxruntime"):
        differences = reference.differences(results)
    for name, (error, text) in differences.items():
        print(f"{name!r} {'matches' if error <= tolerance else 'DIFFERS from'} onnxruntime: {text}")
    if wrong := [name for name, (error, _) in differences.items() if error > tolerance]:
        with working("Looking for the first node that differs"):
            found = reference.first_difference(wrong[0], dict(args.option), tolerance)
        if found is None:
            raise Fail(f"{wrong[0]!r} differs only when the outputs are computed together; try -o passes=0")
        node, text = found
        where = f"{node.name or node.output[0]!r} ({node.op_type})"
        raise Fail(f"the first node that differs by over {tolerance:g} is {where}: {text}")
