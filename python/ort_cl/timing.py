"""Measures a Generator as a caller sees it: sampling and reading each token are included."""

from __future__ import annotations

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .generator import Generator
from .tokens import Tokens

# The first and last few tokens of a run come while other streams start or end, and not at the steady rate.
_UNTIMED_TOKENS = 8
_GREEDY: dict[str, Any] = {"temperature": 0, "ignore_eos": True}
_PAGE_TOKENS = 16
_SMALLEST_VOCABULARY = 256  # a token for each byte


def time_to_first_token(generator: Generator, prompt: int) -> float:
    """Returns the seconds from giving a prompt of this length to reading the first token."""
    start, times = timed_run(generator, prompt, 1)
    return times[0] - start


def prompt_rates(generator: Generator, prompt: int, repeats: int) -> list[float]:
    """Returns each run's prompt tokens a second, after one run to warm up."""
    time_to_first_token(generator, prompt)
    return [prompt / time_to_first_token(generator, prompt) for _ in range(repeats)]


def decode_rates(generator: Generator, prompt: int, tokens: int, repeats: int) -> list[float]:
    """Returns each run's tokens a second after a prompt of this length. The untimed first tokens warm it up."""
    return [timed_run(generator, prompt, with_untimed(tokens)).steady_rate for _ in range(repeats)]


def with_untimed(tokens: int) -> int:
    """Returns how long an answer must be for so many of its tokens to be timed."""
    return tokens + 2 * _UNTIMED_TOKENS + 1


class Run(NamedTuple):
    """When a request was made, and when each of its tokens was read."""

    start: float
    times: list[float]

    @property
    def steady(self) -> list[float]:
        return self.times[_UNTIMED_TOKENS:-_UNTIMED_TOKENS]

    @property
    def steady_rate(self) -> float:
        return (len(self.steady) - 1) / (self.steady[-1] - self.steady[0])


def concurrent_runs(generator: Generator, streams: int, prompt: int, tokens: int, **settings: Any) -> list[Run]:
    """Starts streams together, each with a prompt of its own and a thread that reads it."""
    prompts = [fresh_prompt(prompt) for _ in range(streams)]
    with ThreadPoolExecutor(streams) as readers:
        start = time.perf_counter()
        batch = generator.batch(prompts, tokens, **_GREEDY | settings)
        return [Run(start, times) for times in readers.map(lambda answer: _times(answer, tokens), batch.answers)]


def throughput(runs: list[Run]) -> float:
    """Returns the steady rates summed, if all streams ran together for long. If not, all tokens over all the time."""
    starts, ends = [run.steady[0] for run in runs], [run.steady[-1] for run in runs]
    if min(ends) - max(starts) >= (max(ends) - min(starts)) / 3:
        return sum(run.steady_rate for run in runs)
    seconds = max(run.times[-1] for run in runs) - min(run.start for run in runs)
    return sum(len(run.times) for run in runs) / seconds


def latencies(runs: list[Run]) -> dict[str, float]:
    """Returns the median and 99th percentile of the streams' waits, in seconds."""
    waits = {
        "first_token": [run.times[0] - run.start for run in runs],
        "between_tokens": np.concatenate([np.diff(run.times) for run in runs]).tolist(),
    }
    summary: dict[str, float] = {}
    for name, seconds in waits.items():
        summary |= {f"{name}_median": statistics.median(seconds), f"{name}_p99": float(np.percentile(seconds, 99))}
    return summary


def step_stats(generator: Generator, streams: int, prompt: int) -> dict[str, Any]:
    """Returns the stats of a step in which so many streams decode."""
    prompts = [fresh_prompt(prompt // _PAGE_TOKENS * _PAGE_TOKENS + 1) for _ in range(streams)]
    # The second time, all but their last tokens are in the cache. They then start in one step, and so end in one.
    for tokens in (2 + streams // 4, 3):
        list(generator.batch(prompts, tokens, **_GREEDY))
    return generator.stats()


def fresh_prompt(length: int) -> NDArray[np.int64]:
    """Random ids share no prefix with the last prompt, so nothing comes from the cache."""
    return np.random.default_rng().integers(_SMALLEST_VOCABULARY, size=length)


def timed_run(generator: Generator, prompt: int, tokens: int, **settings: Any) -> Run:
    ids = fresh_prompt(prompt)
    start = time.perf_counter()
    return Run(start, _times(generator.tokens(ids, tokens, **_GREEDY | settings), tokens))


def _times(answer: Tokens, tokens: int) -> list[float]:
    times = [time.perf_counter() for _ in answer]
    if len(times) != tokens:
        raise ValueError(f"the prompt and {tokens} new tokens don't fit the context; measure fewer")
    return times
