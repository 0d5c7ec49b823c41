"""The iterators that a Generator returns."""

from __future__ import annotations

import collections
import ctypes
import queue
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import abi, errors
from .interrupt import interruptible
from .native import Handle, api
from .settings import RunOptions

if TYPE_CHECKING:
    from .text.grammar import Guide

FinishReason = Literal["stop", "length"]

_REASONS: tuple[FinishReason | None, ...] = (None, "stop", "length")
_MOST_AT_ONCE = 64


class Logprobs(NamedTuple):
    """A token's log probability under the model's own logits, and the likeliest ids with theirs."""

    token: int
    logprob: float
    alternatives: list[tuple[int, float]]


class _Stream:
    """One of the library's streams. A thread can read it without keeping its Tokens alive."""

    def __init__(self, handle: Handle, options: RunOptions, sampling: abi.Sampling) -> None:
        self.finish_reason: FinishReason | None = None
        self.logprobs: list[Logprobs] = []
        self.reused = 0
        self._handle, self._options, self._count = handle, options, 0
        self._ranks = (abi.Logprob * (1 + sampling.alternatives))() if sampling.logprobs else None
        self._room, self._size = (ctypes.c_int32 * _MOST_AT_ONCE)(), ctypes.c_size_t()

    def read(self) -> list[int]:
        """Waits for an id, and returns all that have come, or none at the end."""
        interruptible(
            lambda _: api().stream_read(self._handle, self._room, _MOST_AT_ONCE, self._size), self._options._cancel
        )
        ids: list[int] = self._room[: self._size.value]
        if self._count == 0:
            api().stream_reused(self._handle, self._size)
            self.reused = self._size.value
        if self._ranks:
            for index in range(self._count, self._count + len(ids)):
                api().stream_logprobs(self._handle, index, self._ranks, len(self._ranks), self._size)
                own, *alternatives = ((rank.token, rank.value) for rank in self._ranks[: self._size.value])
                self.logprobs.append(Logprobs(*own, alternatives))
        if not ids:
            api().stream_finish_reason(self._handle, reason := ctypes.c_int32())
            self.finish_reason = _REASONS[reason.value]
        self._count += len(ids)
        return ids

    def allow(self, mask: bytes) -> None:
        api().stream_allow(self._handle, mask, len(mask) // 4)

    def close(self) -> None:
        self._handle.close()


class _GuidedStream(_Stream):
    """A thread gives it each mask. If its reader did, a stream that waits to be read could hold pages for ever."""

    def __init__(self, handle: Handle, options: RunOptions, sampling: abi.Sampling, guide: Guide) -> None:
        super().__init__(handle, options, sampling)
        self._results = queue.SimpleQueue[list[int] | Exception]()
        threading.Thread(target=self._follow, args=(guide,), name="ort_cl grammar", daemon=True).start()

    def read(self) -> list[int]:
        result = self._results.get()
        if self._options.terminate:
            raise errors.Cancelled("generation was cancelled")
        if isinstance(result, Exception):
            self._results.put(result)  # for a caller that reads again
            raise result
        return result

    def _follow(self, guide: Guide) -> None:
        end: list[int] | Exception = []
        try:
            self.allow(guide.mask())
            while (ids := super().read()) and ids[0] not in guide.end_tokens:
                goes_on = guide.advance(ids[0])
                if goes_on:  # the device is waiting, so this comes before the reader is woken
                    self.allow(guide.mask())
                self._results.put(ids)
                if not goes_on:
                    break
            self.finish_reason = self.finish_reason or "stop"
        except Exception as error:  # the reader raises it
            end = error
        self.close()
        self._results.put(end)


class Tokens(Iterator[int]):
    """The ids that continue one prompt. They are made whether or not they are being read, until it is closed.

    finish_reason is None until it has ended. logprobs has an entry for each id so far, if they were asked for.
    """

    def __init__(
        self,
        stream: Handle | None,
        batch: Handle,
        options: RunOptions,
        sampling: abi.Sampling,
        guide: Guide | None = None,
    ) -> None:
        self.finish_reason: FinishReason | None = None if stream else "length"
        self.logprobs: list[Logprobs] = []
        #: The ids that it has given, and those of the prompt that were found in the cache.
        self.count = self.reused = 0
        # Releasing the batch that it came in would stop it.
        self._batch: Handle | None = batch
        self._options, self._arrived = options, collections.deque[int]()
        handle = stream or Handle(api().stream_release)
        if stream and guide:
            self._stream: _Stream = _GuidedStream(handle, options, sampling, guide.copy())
        else:
            self._stream = _Stream(handle, options, sampling)

    def __next__(self) -> int:
        try:
            if self._arrived and self._batch is not None and self._options.terminate:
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
        if self._batch is None:
            raise StopIteration
        if self._stream.logprobs:
            self.logprobs.append(self._stream.logprobs[self.count])
        self.count += 1
        return self._arrived.popleft()

    def _wait(self) -> None:
        if self.finish_reason or self._batch is None:
            raise StopIteration
        self._arrived.extend(self._stream.read())
        self.reused = self._stream.reused
        if not self._arrived:
            self.finish_reason = self._stream.finish_reason
            raise StopIteration

    def allow(self, mask: NDArray[np.int32]) -> None:
        """Says which ids a constrained stream may give next: t, if bit t % 32 of mask[t // 32] is set."""
        self._stream.allow(np.asarray(mask, np.int32).tobytes())

    def close(self) -> None:
        """Stops it, and frees its pages for other streams. Any thread may call this."""
        self._batch = None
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
