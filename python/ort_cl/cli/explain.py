"""Show a run's kernels: the nodes that each computes, its implementation, and its memory."""

from __future__ import annotations

import argparse
import json

from ..profiling import Kernel
from ..progress import working
from .feeds import make_feeds
from .terminal import printable, size
from .workload import Stats, add_workload_arguments, is_language_model, load_session, profile_runs, profile_tokens

_PROMPT_TOKENS = 17


def configure(parser: argparse.ArgumentParser) -> None:
    add_workload_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if decodes := is_language_model(args):
        (stats,) = profile_tokens(args, _PROMPT_TOKENS, 1)
    else:
        session = load_session(args, profile=True)
        feeds = make_feeds(session, args)
        with working("Running; the first use also compiles kernels"):
            (stats,) = profile_runs(session, feeds, 1)
    stats.setdefault("kernels", [])
    if args.json:
        print(json.dumps(stats, indent=2))
        return
    for number, kernel in enumerate(stats["kernels"], 1):
        _print_kernel(number, kernel)
    _print_summary(stats, "token" if decodes else "run")


def _print_kernel(number: int, kernel: Kernel) -> None:
    lines = [("computes", f"{node['op']} {node['name']}") for node in kernel["nodes"]]
    for tensor in sorted(kernel["tensors"], key=lambda tensor: tensor["written"]):
        facts = f"{tensor['home']} {tensor['storage']} {tensor['shape']}, {size(tensor['bytes'])}"
        facts += ", an image" if "image" in tensor else ""
        lines.append(("writes" if tensor["written"] else "reads", facts))
    lines += [("declined", reason) for reason in kernel["declined"]]
    print(f"{number:>4}  {kernel['implementation']}")
    for verb, text in lines:
        print(f"      {verb:<9}{printable(text)}")


def _print_summary(stats: Stats, unit: str) -> None:
    print(f"\nDevice: {stats['device']}, holding {size(stats['device_bytes'])}")
    print(f"Each {unit}: {len(stats['kernels'])} kernels in {stats['launches']} launches; replay={stats['replay']}")
    print(f"Tensors stored as images: {stats['image_tensors']}; the rest are in buffers")
    if reason := stats.get("unshared"):
        print(f"Each step holds one request, because {printable(reason)}")
    print(f"Computed on the host: {', '.join(stats['host_nodes']) or 'nothing'}")
