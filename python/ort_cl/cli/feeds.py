"""A model's inputs on the command line: read from files, or made up."""

from __future__ import annotations

import argparse
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..element_types import numpy_type
from ..extras import needs
from ..loaded import NodeArg
from ..session import InferenceSession

Feeds = dict[str, NDArray[Any]]


def add_feed_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inputs", "Those that no file gives are random, and their free dimensions 1.")
    meaning = "an .npy, .npz or .pb file; without NAME= it goes by its own names, or else in order"
    group.add_argument("inputs", nargs="*", default=[], metavar="[NAME=]FILE", help=meaning)
    meaning = "a dimension's size (batch=8), or an input's whole shape (x=1,3,224,224); may be repeated"
    group.add_argument("--shape", type=_shape, action="append", default=[], metavar="NAME=SIZES", help=meaning)


def make_feeds(session: InferenceSession, args: argparse.Namespace) -> Feeds:
    declared, feeds = session.get_inputs(), Feeds()
    known = [value.name for value in declared + session.get_overridable_initializers()]
    for argument in args.inputs:
        for name, array in _read(argument, known):
            name = name or next((value.name for value in declared if value.name not in feeds), None)
            if name is None or name in feeds:
                raise ValueError(f"{argument}: is one input too many; the model's inputs are {known}")
            feeds[name] = array

    shapes = dict(args.shape)
    dimensions = sorted({size for value in declared for size in value.shape if isinstance(size, str)})
    for name, sizes in shapes.items():
        if name not in known and (name not in dimensions or len(sizes) != 1):
            raise ValueError(f"--shape {name}: want one of the inputs {known}, or one size for one of {dimensions}")
    sized = {name: sizes[0] for name, sizes in shapes.items() if name in dimensions}
    for value in declared:
        given = feeds[value.name].shape if value.name in feeds else shapes.get(value.name, ())
        sized |= {name: size for name, size in zip(value.shape, given, strict=False) if isinstance(name, str)}

    random, guessed = np.random.default_rng(0), False
    for value in declared:
        if value.name not in feeds and not value.type.startswith("optional"):
            usual = [size if isinstance(size, int) else sized.get(size, 1) for size in value.shape]
            array = feeds[value.name] = _random(random, value, shapes.get(value.name, usual))
            print(f"Random input {value.name!r}: {array.dtype} {list(array.shape)}", file=sys.stderr)
            guessed |= value.name not in shapes and any(not isinstance(s, int) and s not in sized for s in value.shape)
    if guessed:
        print("Free dimensions were taken as 1; --shape gives other sizes", file=sys.stderr)
    return feeds


def _random(random: np.random.Generator, value: NodeArg, shape: list[int]) -> NDArray[Any]:
    if not value.type.startswith("tensor") or value.type == "tensor(string)":
        raise ValueError(f"input {value.name!r}: a {value.type} can't be made up; give a file")
    dtype = numpy_type(value.element_type)
    # 0 and 1 are valid as ids, indices and masks alike.
    numbers = random.standard_normal(shape) if "float" in dtype.name else random.integers(2, size=shape)
    return np.asarray(numbers).astype(dtype)


def _read(argument: str, known: list[str]) -> list[tuple[str | None, NDArray[Any]]]:
    name, _, file = ("", "", argument) if os.path.exists(argument) else argument.partition("=")
    path = Path(file or argument)
    arrays = _arrays(path)
    if file and name:
        if len(arrays) != 1 and name not in arrays:
            raise ValueError(f"{path}: holds {list(arrays)}, and none is {name!r}")
        return [(name, arrays.get(name, next(iter(arrays.values()))))]
    # np.savez numbers the arrays that it is given without names. Any other name that is unknown is a mistake.
    return [
        (None if key not in known and (path.suffix.lower() != ".npz" or key.startswith("arr_")) else key, array)
        for key, array in arrays.items()
    ]


def _arrays(path: Path) -> Feeds:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", ".pb"):
        raise ValueError(f"{path}: want an .npy, .npz or .pb file")
    if suffix == ".pb":
        return _tensor_proto(path)
    try:
        loaded = np.load(path, allow_pickle=False)
        return {path.stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path}: is damaged, or holds something other than NumPy arrays of numbers or text") from None


def _tensor_proto(path: Path) -> Feeds:
    with needs("reading a .pb file", "pip install onnx"):
        import onnx
    data = path.read_bytes()
    try:
        tensor = onnx.load_tensor_from_string(data)
        return {tensor.name: onnx.numpy_helper.to_array(tensor, str(path.parent))}
    except Exception as error:  # protobuf and onnx have no common base
        raise ValueError(f"{path}: is not an ONNX TensorProto ({error})") from None


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, rest = text.rpartition("=")
    sizes = [size.strip() for size in rest.strip("[]() ").replace("x", ",").split(",") if size.strip()]
    if not name or not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"got {text!r}, want such as batch=8 or x=1,3,224,224")
    return name, [int(size) for size in sizes]
