"""Generator: a language model's token loop, which runs in the library."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import abi, errors, hub
from .assignment import with_assigned_gpu
from .fingerprint import Fingerprint, fingerprint, unversioned, verify, versioned
from .formats import ONNX_COMPANION_FILES
from .interrupt import interruptible, new_cancel
from .native import Handle, Options, api, c_text, call_for_json, create_options
from .resolve import resolve_model
from .settings import RunOptions
from .value import OrtValue, new_handle

if TYPE_CHECKING:
    from .text.tokenizer import Messages, Tokenizer

_INT32_MAX = 2**31 - 1
_NOT_PICKLED = ("path", "tokenizer", "_handle", "_closed")


class Generator:
    """Generates from a language model, one stream at a time: starting another makes the earlier one fail.

    model is an .onnx file, a folder or a Hugging Face id. Its own ONNX files are used if it has any, and variant
    picks among them. Otherwise, or if precision is given, its checkpoint is converted once and cached.
    context_length caps the prompt plus the answer; the default is the model's.

    It pickles as these arguments, and the copy loads the model at its first use.
    """

    _closed = False

    def __init__(
        self,
        model: str | os.PathLike[str],
        options: Options | None = None,
        *,
        variant: str | None = None,
        precision: str | None = None,
        context_length: int | None = None,
    ) -> None:
        local = not hub.is_repository(model)
        self._source = (Path(model).absolute() if local else model, variant, precision)
        self._options = dict(options or {})
        self._context_length = _count("context_length", context_length or 0)
        self._fingerprint: Fingerprint | None = None
        _ = self._handle

    @functools.cached_property
    def path(self) -> Path:
        """The ONNX file that runs."""
        path = resolve_model(*self._source)
        verify(path, self._fingerprint or {})
        return path

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The model's tokenizer and chat template, loaded at first use."""
        from .text.tokenizer import Tokenizer

        return Tokenizer(self.path)

    @functools.cached_property
    def _handle(self) -> Handle:
        if self._closed:
            raise errors.InvalidArgument("the generator is closed")
        options = create_options(with_assigned_gpu(self._options))  # a mistake should show before a long download
        config, handle = abi.GeneratorConfig(context_length=self._context_length), Handle(api().generator_release)
        api().generator_create(c_text(str(self.path)), options, config, handle)
        return handle

    @property
    def context_length(self) -> int:
        """The most tokens in a prompt plus its answer, or 0 if the model's files set no limit."""
        config = abi.GeneratorConfig()
        api().generator_describe(self._handle, config)
        return int(config.context_length)

    @property
    def default_temperature(self) -> float:
        """What the model's files recommend. 0 is greedy."""
        sampling = abi.Sampling()
        api().generator_defaults(self._handle, sampling)
        return float(sampling.temperature)

    def tokens(self, ids: ArrayLike, max_new_tokens: int | None = None, **sampling: Any) -> Iterator[int]:
        """Yields the ids that continue a prompt, up to an end token, which is left out. Keywords are batch's."""
        return _row(self.batch([ids], max_new_tokens, **sampling), 0)

    def batch(
        self,
        prompts: Iterable[ArrayLike],
        max_new_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        ignore_eos: bool = False,
        run_options: RunOptions | None = None,
    ) -> Iterator[list[int | None]]:
        """Continues lists of ids together. Each step yields an id for each, or None once it has met an end token.

        Sampling settings that are None come from the model's files, and a seed of None is random. Setting
        run_options.terminate, from any thread, stops the stream.
        """
        rows, sampling = [_ids("prompt", prompt) for prompt in prompts], abi.Sampling()
        api().generator_defaults(self._handle, sampling)
        reals = {"temperature": temperature, "top_p": top_p, "repetition_penalty": repetition_penalty}
        counts = {"max_new_tokens": max_new_tokens, "top_k": top_k}
        for name, value in {**reals, **counts}.items():
            if value is not None:
                setattr(sampling, name, _count(name, value) if name in counts else value)
        sampling.seed = secrets.randbits(64) if seed is None else seed
        if ignore_eos:
            sampling.end_token_count = 0
        if max_new_tokens == 0 or not rows:  # to the library, 0 means no limit
            return iter(())
        starts = (ctypes.c_void_p * len(rows))(*(row.ctypes.data for row in rows))
        lengths = (ctypes.c_size_t * len(rows))(*map(len, rows))
        start, stream = api().generator_start_batch, Handle(api().stream_release)
        cancel = run_options._cancel if run_options else new_cancel()
        interruptible(lambda _: start(self._handle, starts, lengths, len(rows), sampling, cancel, stream), cancel)
        return _drain(stream, len(rows), cancel)

    def stream(
        self,
        prompt: str | Messages,
        max_new_tokens: int | None = None,
        *,
        stop: str | Sequence[str] = (),
        **sampling: Any,
    ) -> Iterator[str]:
        """Yields text, in whole characters, up to the first stop string. Other keywords are those of batch.

        A string is continued as it is. A list of {"role": ..., "content": ...} is answered through the chat template.
        """
        ids = self.tokenizer.encode(prompt)
        return self.tokenizer.stream(self.tokens(ids, max_new_tokens, **sampling), prompt, ids, stop)

    def complete(
        self,
        prompts: Sequence[str | Messages],
        max_new_tokens: int | None = None,
        *,
        stop: str | Sequence[str] = (),
        **sampling: Any,
    ) -> list[str]:
        """Returns the whole answers to several prompts, which run as one batch. Otherwise it is like stream."""
        if isinstance(prompts, str):
            raise errors.InvalidArgument("prompts: got one string, want a list of prompts")
        ids = [self.tokenizer.encode(prompt) for prompt in prompts]
        copies = itertools.tee(self.batch(ids, max_new_tokens, **sampling), len(ids))
        return [
            "".join(self.tokenizer.stream(_row(steps, i), prompts[i], ids[i], stop)) for i, steps in enumerate(copies)
        ]

    def logits(self, prompt: ArrayLike, steps: ArrayLike = ()) -> NDArray[np.float32]:
        """Returns [1 + len(steps), vocabulary]: the logits after the prompt, and after each id of steps in turn.

        They come from the kernels that generation uses.
        """
        first, rest, result = _ids("prompt", prompt), _ids("steps", steps), new_handle()
        arguments = (self._handle, first.ctypes.data, first.size, rest.ctypes.data, rest.size)
        interruptible(lambda cancel: api().generator_logits(*arguments, cancel, result))
        return OrtValue(result).numpy()

    def stats(self) -> dict[str, Any]:
        """Returns counted facts, where the last run is the last token."""
        return call_for_json(api().generator_stats, self._handle)

    def close(self) -> None:
        """Frees the device's memory without waiting for the garbage collector."""
        self._closed = True
        if handle := vars(self).pop("_handle", None):
            handle.close()

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        if self._fingerprint is None:
            above = [f"../{name}" for name in ONNX_COMPANION_FILES if self.path.parent.name == "onnx"]
            self._fingerprint = fingerprint(self.path, [*ONNX_COMPANION_FILES, *above])
        return versioned({k: value for k, value in vars(self).items() if k not in _NOT_PICKLED})

    def __setstate__(self, pickled: tuple[int, dict[str, Any]]) -> None:
        vars(self).update(unversioned(pickled))

    def __enter__(self) -> Generator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _drain(stream: Handle, rows: int, cancel: Handle) -> Iterator[list[int | None]]:
    next_batch, tokens = api().stream_next_batch, (ctypes.c_int32 * rows)()
    with closing(stream):
        while True:
            interruptible(lambda _: next_batch(stream, tokens, rows), cancel)
            step = [None if token == abi.END_OF_STREAM else token for token in tokens]
            if step.count(None) == rows:
                return
            yield step


def _row(steps: Iterable[list[int | None]], row: int) -> Iterator[int]:
    for step in steps:
        if (token := step[row]) is None:
            return
        yield token


def _ids(name: str, ids: ArrayLike) -> NDArray[np.int32]:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise errors.InvalidArgument(f"{name}: got {array.dtype} {list(array.shape)}, want a flat list of token ids")
    narrow = array.astype(np.int32)
    if (narrow != array).any():
        raise errors.InvalidArgument(f"{name}: the id {array[narrow != array][0]} is outside the vocabulary")
    return narrow


def _count(name: str, value: float) -> float:
    """ctypes would wrap a number that doesn't fit."""
    if not 0 <= value <= _INT32_MAX:
        raise errors.InvalidArgument(f"{name}: got {value}, want 0 to {_INT32_MAX}")
    return value
