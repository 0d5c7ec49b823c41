"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import contextlib
import math
from pathlib import Path
from typing import Any

from ..formats import PRECISIONS
from ..generator import Generator
from ..progress import working

_SAMPLING = {
    "temperature": (float, "0 always takes the likeliest token"),
    "top_k": (int, "sample among this many tokens; 0 for all"),
    "top_p": (float, "sample among the likeliest tokens that together have this probability"),
    "repetition_penalty": (float, "above 1 discourages tokens that have appeared"),
    "seed": (int, "makes sampling repeatable"),
}


def add_option_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "an option such as device=gpu or overlays=none; may be repeated"
    parser.add_argument("-o", "--option", type=_option, action="append", default=[], metavar="NAME=VALUE", help=meaning)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an ONNX or GGUF file, a folder, or a Hugging Face id")
    parser.add_argument("--variant", help="pick model_VARIANT.onnx, NAME-VARIANT.gguf or the folder VARIANT")
    parser.add_argument("--precision", choices=PRECISIONS, help="run the checkpoint so, even if there are ONNX files")
    parser.add_argument("--context-length", type=int, metavar="N", help="cap the prompt plus the answer at N tokens")
    add_option_argument(parser)


def add_answer_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", metavar="TEXT", help="a system message")
    parser.add_argument("-n", "--max-new-tokens", type=int, default=512, metavar="N", help="default: %(default)s")
    parser.add_argument("--stop", action="append", default=[], metavar="TEXT", help="end there; may be repeated")
    group = parser.add_argument_group("sampling", "The defaults come from the model's own files.")
    for name, (kind, meaning) in _SAMPLING.items():
        group.add_argument(
            "--" + name.replace("_", "-"), type=_finite if kind is float else kind, metavar="N", help=meaning
        )


def load_generator(args: argparse.Namespace, speculate: int | None = None, **more_options: Any) -> Generator:
    with working("Quantising") if (args.precision or "").startswith("int") else contextlib.nullcontext():
        return Generator(
            args.model,
            dict(args.option) | more_options,
            variant=args.variant,
            precision=args.precision,
            context_length=args.context_length,
            speculate=speculate,
        )


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _SAMPLING}


def first_messages(args: argparse.Namespace) -> list[dict[str, str]]:
    return [{"role": "system", "content": args.system}] if args.system else []


def read_text(file: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file}: isn't UTF-8 at byte {error.start}; save it as UTF-8") from None


def _finite(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    raise argparse.ArgumentTypeError(f"got {text!r}, want a finite number")


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"got {text!r}, want NAME=VALUE")
    return name, value
