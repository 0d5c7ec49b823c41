"""Measure how well a language model predicts a text, and how far it is from another."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ..formats import PRECISIONS
from ..generator import Generator
from ..progress import bar
from .answer import print_device
from .arguments import add_model_arguments, load_generator, read_text

# They share the model's steps. Each one's logits take hundreds of megabytes.
_WINDOWS_AT_ONCE = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("text", metavar="TEXT_FILE", help="prose in UTF-8")
    parser.add_argument("--against", metavar="MODEL", help="also give the KL divergence from this model")
    parser.add_argument("--against-variant", metavar="VARIANT", help="--variant, for that model")
    parser.add_argument("--against-precision", choices=PRECISIONS, help="--precision, for that model")
    parser.add_argument("--window", type=int, default=512, metavar="N", help="tokens read together (%(default)s)")
    parser.add_argument("--skip", type=int, default=0, metavar="N", help="leave out each window's first N predictions")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.skip <= args.window - 2:
        raise ValueError(f"--window {args.window} with --skip {args.skip} leaves no token to predict")
    if not args.against and (args.against_variant or args.against_precision):
        raise ValueError("--against-variant and --against-precision need --against")
    text = read_text(args.text)
    with contextlib.ExitStack() as stack:
        model, reference = stack.enter_context(load_generator(args)), None
        if args.against:
            reference = stack.enter_context(
                Generator(
                    args.against, dict(args.option), variant=args.against_variant, precision=args.against_precision
                )
            )
            if reference.tokenizer.encode(text) != model.tokenizer.encode(text):
                raise ValueError(f"{args.model} and {args.against} give the text different tokens")
        print_device(model)
        length = min(args.window, *(g.context_length or args.window for g in (model, reference) if g))
        windows = [ids for ids in _windows(model, text, length) if len(ids) > args.skip + 1]
        if not windows:
            raise ValueError(f"{args.text}: has too few tokens to predict one")
        report = _measure(model, reference, windows, args.skip)
    if args.json:
        print(json.dumps(report))
        return
    print(f"Perplexity: {report['perplexity']:.4f} over {report['tokens']:,} tokens")
    if args.against:
        print(f"Perplexity of {args.against}: {report['against_perplexity']:.4f}")
        print(f"Mean KL divergence from it: {report['kl_divergence']:.5f}")
        print(f"Same likeliest token: {report['same_top_token']:.1%}")


def _windows(model: Generator, text: str, length: int) -> list[list[int]]:
    """Each begins with the start token, if the tokenizer adds one."""
    ids, added = model.tokenizer.encode(text), model.tokenizer.encode("")[:1]
    start = added if ids[:1] == added else []
    step = max(length - len(start), 1)
    return [start + ids[i : i + step] for i in range(len(start), len(ids), step)]


def _measure(model: Generator, reference: Generator | None, windows: list[list[int]], skip: int) -> dict[str, float]:
    count, loss, reference_loss, divergence, same = 0, 0.0, 0.0, 0.0, 0
    with bar("Reading") as show:
        ours_by_window = _logits(model, windows, skip)
        theirs_by_window = _logits(reference, windows, skip) if reference else None
        for done, ids in enumerate(windows):
            show(done, len(windows))
            following, ours = ids[skip + 1 :], next(ours_by_window)
            theirs = next(theirs_by_window) if theirs_by_window else ours
            width = min(ours.shape[1], theirs.shape[1])  # exporters pad a vocabulary differently
            for token, our_row, their_row in zip(following, ours, theirs, strict=True):
                q = _log_softmax(our_row[:width])
                p = _log_softmax(their_row[:width]) if reference else q
                count, loss, reference_loss = count + 1, loss - q[token], reference_loss - p[token]
                divergence += float(np.exp(p) @ (p - q))
                same += int(p.argmax() == q.argmax())
    report = {"tokens": count, "perplexity": math.exp(loss / count)}
    if reference:
        report["against_perplexity"] = math.exp(reference_loss / count)
        report |= {"kl_divergence": divergence / count, "same_top_token": same / count}
    return report


def _logits(model: Generator, windows: list[list[int]], skip: int) -> Iterator[NDArray[np.float32]]:
    """Nothing waits for the threads: after Ctrl-C, closing the model ends them."""
    for start in range(0, len(windows), _WINDOWS_AT_ONCE):
        pool, together = ThreadPoolExecutor(_WINDOWS_AT_ONCE), windows[start : start + _WINDOWS_AT_ONCE]
        results = pool.map(lambda ids: model.logits(ids[: skip + 1], ids[skip + 1 : -1]), together)
        pool.shutdown(wait=False)
        yield from results


def _log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))
