"""The iterators that a Generator returns."""

from __future__ import annotations

import collections
import ctypes
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .interrupt import interruptible
from .native import Handle, api
from .settings import RunOptions

FinishReason = Literal["stop", "length"]

_REASONS: tuple[FinishReason | None, ...] = (None, "stop", "length")
_MOST_AT_ONCE = 64


class Logprobs(NamedTuple):
    """A token's log probability under the model's own logits, and the likeliest ids with theirs."""

    token: int
    logprob: float
    alternatives: list[tuple[int, float]]


class Tokens(Iterator[int]):
    """The ids that continue one prompt. They are made whether or not they are being read, until it is closed.

    finish_reason is None until it has ended. logprobs has an entry for each id so far, if they were asked for.
    """

    def __init__(self, stream: Handle | None, batch: Handle, options: RunOptions, sampling: abi.Sampling) -> None:
        self.finish_reason: FinishReason | None = None if stream else "length"
        self.logprobs: list[Logprobs] = []
        #: The ids that it has given, and those of the prompt that were found in the cache.
        self.count = self.reused = 0
        # Releasing the batch that it came in would stop it.
        self._batch: Handle | None = batch
        self._stream, self._options = stream, options
        self._ranks = (abi.Logprob * (1 + sampling.alternatives))() if sampling.logprobs else None
        self._room, self._size = (ctypes.c_int32 * _MOST_AT_ONCE)(), ctypes.c_size_t()
        self._arrived = collections.deque[int]()

    def __next__(self) -> int:
        try:
            if self._arrived and self._options.terminate:
                raise errors.Cancelled("generation was cancelled")
            if not self._arrived:
                self._wait()
        except errors.InvalidArgument:
            if self._batch is None:  # another thread has closed it
                raise StopIteration from None
            raise
        except BaseException:
            self.close()
            raise
        token = self._arrived.popleft()
        if self._ranks:
            api().stream_logprobs(self._stream, self.count, self._ranks, len(self._ranks), self._size)
            own, *alternatives = ((rank.token, rank.value) for rank in self._ranks[: self._size.value])
            self.logprobs.append(Logprobs(*own, alternatives))
        self.count += 1
        return token

    def _wait(self) -> None:
        if not self._stream:
            raise StopIteration
        interruptible(
            lambda _: api().stream_read(self._stream, self._room, len(self._room), self._size), self._options._cancel
        )
        self._arrived.extend(self._room[: self._size.value])
        if self.count == 0:
            api().stream_reused(self._stream, self._size)
            self.reused = self._size.value
        if not self._arrived:
            api().stream_finish_reason(self._stream, reason := ctypes.c_int32())
            self.finish_reason = _REASONS[reason.value]
            raise StopIteration

    def allow(self, mask: NDArray[np.int32]) -> None:
        """Says which ids a constrained stream may give next: t, if bit t % 32 of mask[t // 32] is set."""
        words = np.ascontiguousarray(mask, np.int32)
        api().stream_allow(self._stream, words.ctypes.data, words.size)

    def close(self) -> None:
        """Stops it, and frees its pages for other streams. Any thread may call this."""
        self._batch = None
        self._arrived.clear()
        if self._stream is not None:
            self._stream.close()


class Batch(Iterator[list[int | None]]):
    """Yields an id for each of its answers at a time, or None for one that has ended."""

    def __init__(self, answers: Sequence[Tokens]) -> None:
        self.answers = answers

    def __next__(self) -> list[int | None]:
        step = [next(answer, None) for answer in self.answers]
        if step.count(None) == len(step):
            raise StopIteration
        return step

    def close(self) -> None:
        for answer in self.answers:
            answer.close()


class Answer(Iterator[str]):
    """The text that continues one prompt. tokens has its counts and log probabilities."""

    def __init__(self, tokens: Tokens, pieces: Iterator[str]) -> None:
        self.tokens, self._pieces = tokens, pieces
        self.finish_reason: FinishReason | None = None

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self.finish_reason = "stop" if end.value else self.finish_reason or self.tokens.finish_reason
            self.tokens.close()
            raise

    @property
    def logprobs(self) -> list[Logprobs]:
        return self.tokens.logprobs

    def close(self) -> None:
        self.tokens.close()
        self._pieces = iter(())
