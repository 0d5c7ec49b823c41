"""Compares decoding from a plain-operator export with decoding from the fused form of the same fp16 weights.

Needs no network. From a checkout, after `make library`:  PYTHONPATH=python python3 bench/forms.py
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time

import ort_cl
from llm import CHECKED_STEPS, CONTEXT
from measuring import TOLERANCE, add_work_argument, relative_error
from models import Model
from ort_cl import timing
from ort_cl.cli.arguments import add_option_argument
from plain import write_plain
from shapes import SHAPES

# The engine queues steps ahead, so only those in the middle of a run come at the steady rate.
UNTIMED_STEPS = 8
COLUMNS = "{:<6} {:>11} {:>9} {:>9} {:>12} {:>9} {:>7}"


def main() -> int:
    args = parse_arguments()
    model = Model(args.model, "fp16", args.layers or SHAPES[args.model]["num_hidden_layers"], args.work)
    ids, want = model.reference(args.prompt, CHECKED_STEPS)
    errors, rates = {}, {}
    print(COLUMNS.format("Form", "Logit error", "Batch 1", "Launches", f"Batch {args.batch}", "Launches", "Gain"))
    for form, path in {"fused": model.folder, "plain": write_plain(model.folder)}.items():
        with ort_cl.Generator(path, options=dict(args.option), context_length=CONTEXT, speculate=0) as generator:
            got = generator.logits(ids[:-CHECKED_STEPS], ids[-CHECKED_STEPS:])
            errors[form] = relative_error(got, want)
            rates[form] = statistics.median(timing.decode_rates(generator, args.prompt, args.tokens, args.repeats))
            alone = generator.stats()
            batched = statistics.median(batch_rate(generator, args) for _ in range(args.repeats))
            together = generator.stats()
        figures = f"{rates[form]:,.0f}", alone["launches"], f"{batched:,.0f}", together["launches"]
        print(COLUMNS.format(form, f"{errors[form]:.1e}", *figures, f"{batched / rates[form]:.1f}"), flush=True)
        print(f"{form}: {alone['implementations']}, then {together['implementations']}", file=sys.stderr)
    print(f"\nTokens a second on {alone['device']}. Plain decodes at {rates['plain'] / rates['fused']:.0%} of fused.")
    wrong = [form for form, error in errors.items() if not error <= TOLERANCE["fp16"]]
    if wrong:
        print(f"FAILED: the logits of the {' and the '.join(wrong)} form don't match the reference", file=sys.stderr)
    return 1 if wrong else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    plain = [n for n, c in SHAPES.items() if c["model_type"] in ("llama", "qwen2") and "rope_scaling" not in c]
    add("--model", choices=plain, default="qwen2.5-0.5b")
    add("--layers", type=int, help="keep only this many layers")
    add("--prompt", type=int, default=128, help="each prompt's length (default: %(default)s)")
    add("--batch", type=int, default=16, help="prompts decoded together (default: %(default)s)")
    add("--tokens", type=int, default=96, help="steps timed in each run (default: %(default)s)")
    add("--repeats", type=int, default=3, help="runs whose median is reported (default: %(default)s)")
    add_work_argument(parser)
    add_option_argument(parser)
    return parser.parse_args()


def batch_rate(generator: ort_cl.Generator, args: argparse.Namespace) -> float:
    """Returns the tokens a second of all rows together."""
    prompts = [timing.fresh_prompt(args.prompt) for _ in range(args.batch)]
    steps = generator.batch(prompts, args.tokens + 2 * UNTIMED_STEPS, temperature=0, ignore_eos=True)
    times = [time.perf_counter() for _ in steps]
    return float(args.batch * args.tokens / (times[UNTIMED_STEPS + args.tokens] - times[UNTIMED_STEPS]))


if __name__ == "__main__":
    sys.exit(main())
