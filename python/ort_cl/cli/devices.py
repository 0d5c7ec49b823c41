"""List the OpenCL devices."""

from __future__ import annotations

import argparse
import dataclasses
import json

from ..device import devices


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every detail as JSON")


def run(args: argparse.Namespace) -> None:
    if args.json:
        print(json.dumps([dataclasses.asdict(device) for device in devices()], indent=2))
        return
    for device in devices():
        memory, units = device.capabilities["global_memory"] / 2**30, device.capabilities["compute_units"]
        print(f"{device.index}  {device.type}  {device.name}")
        print(f"   {memory:.1f} GiB, {units} compute units; {device.platform}, driver {device.driver}")
        if device.uuid:
            print(f"   {device.uuid}")
