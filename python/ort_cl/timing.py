"""Measures a Generator as a caller sees it: sampling and reading each token are included."""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray

from .generator import Generator

# The engine queues steps ahead, so the first and last few tokens of a run arrive sooner than the steady rate.
_UNTIMED_TOKENS = 8
_SMALLEST_VOCABULARY = 256  # a token for each byte


def time_to_first_token(generator: Generator, prompt: int) -> float:
    """Returns the seconds from giving a prompt of this length to reading the first token."""
    start, times = _run(generator, prompt, 1)
    return times[0] - start


def prompt_rates(generator: Generator, prompt: int, repeats: int) -> list[float]:
    """Returns each run's prompt tokens a second, after one run to warm up."""
    time_to_first_token(generator, prompt)
    return [prompt / time_to_first_token(generator, prompt) for _ in range(repeats)]


def decode_rates(generator: Generator, prompt: int, tokens: int, repeats: int) -> list[float]:
    """Returns each run's tokens a second after a prompt of this length. The untimed first tokens warm it up."""
    rates = []
    for _ in range(repeats):
        _, times = _run(generator, prompt, tokens + 2 * _UNTIMED_TOKENS)
        rates.append(tokens / (times[_UNTIMED_TOKENS + tokens] - times[_UNTIMED_TOKENS]))
    return rates


def fresh_prompt(length: int) -> NDArray[np.int64]:
    """Random ids share no prefix with the last prompt, so nothing comes from the cache."""
    return np.random.default_rng().integers(_SMALLEST_VOCABULARY, size=length)


def _run(generator: Generator, prompt: int, tokens: int) -> tuple[float, list[float]]:
    ids = fresh_prompt(prompt)
    start = time.perf_counter()
    times = [time.perf_counter() for _ in generator.tokens(ids, tokens, temperature=0, ignore_eos=True)]
    if len(times) != tokens:
        raise ValueError(f"a prompt of {prompt} and {tokens} new tokens don't fit the context; measure fewer")
    return start, times
