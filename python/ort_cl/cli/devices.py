"""List the OpenCL devices, with their capabilities, overlays and quirks."""

from __future__ import annotations

import argparse
import dataclasses
import json
import platform
import textwrap

from ..device import Device, checks_and_rates, devices
from ..errors import DeviceError
from ..progress import working
from ..version import __version__
from .arguments import add_option_argument
from .terminal import size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every detail as JSON")
    parser.add_argument("--check", action="store_true", help="test and time the kernels, for a bug report")
    add_option_argument(parser)


def run(args: argparse.Namespace) -> None:
    options, described, failed = dict(args.option), [], 0
    found = devices(options)
    if args.check and not args.json:
        print(f"ort_cl {__version__}, Python {platform.python_version()}, {platform.platform()}")
    for device in found:
        described.append(dataclasses.asdict(device))
        if not args.json:
            _print_device(device)  # before the test, which a driver may crash in
        if args.check:
            with working(f"Testing {device.name}"):
                checks, rates = checks_and_rates(device, options)
            described[-1] |= {"checks": checks, "rates": rates}
            failed += sum(map(bool, checks.values()))
            if not args.json:
                _print_checks(device, checks)
                for rate in rates:
                    print(f"   Speed    {rate['name']:18}{rate['value']:10.2f} {rate['unit']:8} {rate['work']}")
    if args.json:
        print(json.dumps(described, indent=2))
    if failed:
        raise DeviceError(f"{failed} of the checks failed; please put this output in a bug report")


def _print_device(device: Device) -> None:
    can = device.capabilities
    features = {"fp16": "fp16", "fp64": "fp64", "images": "images", "subgroups": "subgroups"}
    features["command_buffer"] = f"command buffers {can['command_buffer']}".strip()
    overlays = device.overlays + [f"{name} (with overlays=all)" for name in device.reserve_overlays]
    rows = [
        ("Driver", f"{device.platform} {device.driver}, {device.version}"),
        ("UUID", device.uuid),
        ("Memory", f"{size(can['global_memory'])}, up to {size(can['max_alloc'])} at once"),
        ("Compute", f"{can['compute_units']} units, work-groups of {can['max_work_group']}"),
        ("Local", f"{size(can['local_memory'])}{'' if can['fast_local_memory'] else ', no faster than the rest'}"),
        ("Has", ", ".join(label for name, label in features.items() if can[name])),
        ("Lacks", ", ".join(label for name, label in features.items() if not can[name])),
        ("Overlays", ", ".join(overlays) or "none"),
        *([("Quirk", f"{q['symptom']}. {q['remedy']} ({q['source']})") for q in device.quirks] or [("Quirks", "none")]),
        ("Tested", "by the project" if device.tested else "no, so each kind of kernel is checked at its first use"),
    ]
    print(f"{device.index}  {device.type}  {device.name}")
    print("\n".join(f"   {label:9}{text}" for label, text in rows if text), flush=True)


def _print_checks(device: Device, checks: dict[str, str]) -> None:
    extensions = " ".join(device.capabilities["extensions"])
    print(textwrap.fill(extensions, 120, initial_indent="   Names    ", subsequent_indent=" " * 12))
    for name, problem in checks.items():
        print(f"   {'FAILED' if problem else 'passed':9}{name}")
        if problem:
            print(textwrap.indent(problem, " " * 12))
