"""Generator: a language model's token loop, which runs in the library."""

from __future__ import annotations

import ctypes
import functools
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import abi, errors
from .native import Handle, Options, api, c_text, create_options, read_json
from .resolve import resolve_model
from .text.streaming import decode_stream, until_stop
from .value import OrtValue, new_handle

if TYPE_CHECKING:
    from .text.tokenizer import Messages, Tokenizer

_INT32_MAX = 2**31 - 1


class Generator:
    """Generates from a language model, one stream at a time: starting another makes the earlier one fail.

    model is an .onnx file, a folder or a Hugging Face id. Its own ONNX files are used if it has any, and variant
    picks among them. Otherwise, or if precision is given, its checkpoint is converted once and cached.
    context_length caps the prompt plus the answer; the default is the model's.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        options: Options | None = None,
        *,
        variant: str | None = None,
        precision: str | None = None,
        context_length: int | None = None,
    ) -> None:
        checked_options = create_options(options or {})  # a mistake should show before a long download
        config = abi.GeneratorConfig(context_length=_count("context_length", context_length or 0))
        self.path = resolve_model(model, variant, precision)
        self._handle = Handle(api().generator_release)
        api().generator_create(c_text(str(self.path)), checked_options, config, self._handle)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The model's tokenizer and chat template, loaded at first use."""
        from .text.tokenizer import Tokenizer

        return Tokenizer(self.path)

    def tokens(
        self,
        ids: ArrayLike,
        max_new_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        ignore_eos: bool = False,
    ) -> Iterator[int]:
        """Yields the ids that continue a prompt, up to an end token, which is left out.

        Sampling settings that are None come from the model's files, and a seed of None is random.
        """
        prompt, sampling = _ids("prompt", ids), abi.Sampling()
        api().generator_defaults(self._handle, sampling)
        reals = {"temperature": temperature, "top_p": top_p, "repetition_penalty": repetition_penalty}
        counts = {"max_new_tokens": max_new_tokens, "top_k": top_k}
        for name, value in {**reals, **counts}.items():
            if value is not None:
                setattr(sampling, name, _count(name, value) if name in counts else value)
        sampling.seed = secrets.randbits(64) if seed is None else seed
        if ignore_eos:
            sampling.end_token_count = 0
        if max_new_tokens == 0:  # to the library, 0 means no limit
            return iter(())
        stream = Handle(api().stream_release)
        api().generator_start(self._handle, prompt.ctypes.data, prompt.size, sampling, None, stream)
        return _drain(stream)

    def stream(
        self,
        prompt: str | Messages,
        max_new_tokens: int | None = None,
        *,
        stop: str | Sequence[str] = (),
        **sampling: Any,
    ) -> Iterator[str]:
        """Yields text, in whole characters, up to the first stop string. Other keywords are those of tokens.

        A string is continued as it is. A list of {"role": ..., "content": ...} is answered through the chat template.
        """
        ids = self.tokenizer.encode(prompt)
        tokens = self.tokens(ids, max_new_tokens, **sampling)
        text = decode_stream(self.tokenizer.decode, tokens, ids if isinstance(prompt, str) else ())
        return until_stop(text, stop)

    def logits(self, prompt: ArrayLike, steps: ArrayLike = ()) -> NDArray[np.float32]:
        """Returns [1 + len(steps), vocabulary]: the logits after the prompt, and after each id of steps in turn.

        They come from the kernels that generation uses.
        """
        first, rest, result = _ids("prompt", prompt), _ids("steps", steps), new_handle()
        api().generator_logits(self._handle, first.ctypes.data, first.size, rest.ctypes.data, rest.size, None, result)
        return OrtValue(result).numpy()

    def stats(self) -> dict[str, Any]:
        """Returns counted facts, where the last run is the last token."""
        return read_json(api().generator_stats, self._handle)

    def close(self) -> None:
        """Frees the device's memory without waiting for the garbage collector."""
        self._handle.close()

    def __enter__(self) -> Generator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _drain(stream: Handle) -> Iterator[int]:
    next_token, token = api().stream_next, ctypes.c_int32()
    with closing(stream):
        while True:
            next_token(stream, token)
            if token.value == abi.END_OF_STREAM:
                return
            yield token.value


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
