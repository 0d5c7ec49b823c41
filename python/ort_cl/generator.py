"""Generator: a language model's token loop, which runs in the library."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import abi, errors, hub
from .assignment import with_assigned_gpu
from .fingerprint import Fingerprint, fingerprint, unversioned, verify, versioned
from .interrupt import interruptible
from .native import Handle, Options, api, c_text, call_for_json, create_options
from .sampling import apply_settings, count
from .settings import RunOptions
from .source import Source, find_source
from .tokens import Answer, Batch, Tokens
from .value import OrtValue, new_handle

if TYPE_CHECKING:
    from .text.chat import Messages, Tools
    from .text.grammar import Vocabulary
    from .text.tokenizer import Tokenizer

_NOT_PICKLED = ("_found", "tokenizer", "vocabulary", "_handle", "_closed")


class Generator:
    """Generates from a language model. Any number of streams, from any threads, share its steps.

    model is an ONNX or GGUF file, a folder or a Hugging Face id. variant picks among its ONNX or GGUF files. If it has
    no ONNX files, or if precision is given, its safetensors checkpoint runs.
    context_length caps the prompt plus the answer; the default is the model's.
    speculate is the most tokens drafted for a stream's step, by the smaller model draft or else from its own text.

    It pickles as these arguments, and the copy loads the model at its first use.
    """

    _closed = False
    _speculate = 0
    _draft: Any = None

    def __init__(
        self,
        model: str | os.PathLike[str],
        options: Options | None = None,
        *,
        variant: str | None = None,
        precision: str | None = None,
        context_length: int | None = None,
        speculate: int | None = None,
        draft: Generator | str | os.PathLike[str] | None = None,
    ) -> None:
        self._source = (_located(model), variant, precision)
        self._options = dict(options or {})
        self._context_length = count("context_length", context_length or 0)
        self._speculate = 0 if speculate is None else count("speculate", speculate) or abi.NO_DRAFTS
        self._draft = draft._source if isinstance(draft, Generator) else draft and (_located(draft), None, None)
        self._fingerprint: Fingerprint | None = None
        _ = self._handle

    @functools.cached_property
    def _found(self) -> Source:
        found = find_source(*self._source)
        verify(found.path, self._fingerprint or {}, found.files)
        return found

    @property
    def path(self) -> Path:
        """The model's main file."""
        return self._found.path

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The model's tokenizer and chat template, loaded at first use."""
        from .text.tokenizer import Tokenizer

        return Tokenizer(self._found.tokenizer_path, self._found.files)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """The tokens' bytes, which grammars need, indexed at first use."""
        from .text.grammar import Vocabulary

        sampling = abi.Sampling()
        api().generator_defaults(self._handle, sampling)
        ends = sampling.end_tokens[: sampling.end_token_count]
        return Vocabulary(self.tokenizer.description, self.tokenizer.size, ends)

    @functools.cached_property
    def _handle(self) -> Handle:
        if self._closed:
            raise errors.InvalidArgument("the generator is closed")
        options = create_options(with_assigned_gpu(self._options))  # a mistake should show before a long download
        config = abi.GeneratorConfig(context_length=self._context_length, speculate=self._speculate)
        if self._draft:
            draft = find_source(*self._draft)
            config.draft, config.draft_choice = c_text(str(draft.path)), ctypes.pointer(draft.choice.struct())
        handle = Handle(api().generator_release)
        arguments = (c_text(str(self.path)), self._found.choice.struct(), options, config)
        interruptible(lambda cancel: api().generator_create_chosen(*arguments, cancel, handle))
        return handle

    @property
    def context_length(self) -> int:
        """The most tokens in a prompt plus its answer, or 0 if the model's files set no limit."""
        config = abi.GeneratorConfig()
        api().generator_describe(self._handle, config)
        return int(config.context_length)

    def warm_up(self, run_options: RunOptions | None = None) -> None:
        """Compiles what any load will need, so that no stream waits for the compiler."""
        handle, given = self._handle, run_options._cancel if run_options else None
        interruptible(lambda cancel: api().generator_warm_up(handle, cancel), given)

    def tokens(self, ids: ArrayLike, max_new_tokens: int | None = None, **sampling: Any) -> Tokens:
        """Yields the ids that continue a prompt, up to an end token, which is left out. Keywords are batch's."""
        return self.batch([ids], max_new_tokens, **sampling).answers[0]

    def batch(
        self,
        prompts: Iterable[ArrayLike],
        max_new_tokens: int | None = None,
        *,
        json_schema: Mapping[str, Any] | None = None,
        regex: str | None = None,
        grammar: str | None = None,
        run_options: RunOptions | None = None,
        **settings: Any,
    ) -> Batch:
        """Continues lists of ids together. Each step yields an id for each, or None once it has ended.

        Sampling settings that are None come from the model's files, and a seed of None is random. Setting
        run_options.terminate, from any thread, stops the stream. The answers follow a json_schema, a regex or a
        grammar, if one is given.
        """
        rows, sampling = [_ids("prompt", prompt) for prompt in prompts], abi.Sampling()
        api().generator_defaults(self._handle, sampling)
        apply_settings(sampling, max_new_tokens=max_new_tokens, **settings)
        guide = None
        if (json_schema, regex, grammar) != (None, None, None):
            guide, sampling.constrained = self.vocabulary.guide(json_schema, regex, grammar), True
        options, batch = run_options or RunOptions(), Handle(api().stream_release)
        if max_new_tokens == 0 or not rows:  # to the library, 0 means no limit
            return Batch([Tokens(None, batch, options, sampling) for _ in rows])
        starts = (ctypes.c_void_p * len(rows))(*(row.ctypes.data for row in rows))
        lengths = (ctypes.c_size_t * len(rows))(*map(len, rows))
        api().generator_start_batch(self._handle, starts, lengths, len(rows), sampling, options._cancel, batch)
        streams = [Handle(api().stream_release) for _ in rows]
        for index, stream in enumerate(streams):
            api().stream_of_prompt(batch, index, stream)
        return Batch([Tokens(stream, batch, options, sampling, guide) for stream in streams])

    def stream(self, prompt: str | Messages, max_new_tokens: int | None = None, **keywords: Any) -> Answer:
        """Yields text, in whole characters, up to the first stop string. Keywords are those of answers.

        A string is continued as it is. A list of {"role": ..., "content": ...} is answered through the chat template.
        """
        return self.answers([prompt], max_new_tokens, **keywords)[0]

    def complete(
        self, prompts: Sequence[str | Messages], max_new_tokens: int | None = None, **keywords: Any
    ) -> list[str]:
        """Returns the whole answers to several prompts. Otherwise it is like stream."""
        answers = self.answers(prompts, max_new_tokens, **keywords)
        # Read in turn, each stops as soon as it meets a stop string.
        turns = list(itertools.zip_longest(*answers, fillvalue=""))
        return ["".join(turn[index] for turn in turns) for index in range(len(answers))]

    def answers(
        self,
        prompts: Sequence[str | Messages],
        max_new_tokens: int | None = None,
        *,
        stop: str | Sequence[str] = (),
        tools: Tools | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **sampling: Any,
    ) -> list[Answer]:
        """Starts a stream of text for each of several prompts. Other keywords are those of batch."""
        if isinstance(prompts, str):
            raise errors.InvalidArgument("prompts: got one string, want a list of prompts")
        ids = [self.tokenizer.encode(prompt, tools, chat_template_kwargs) for prompt in prompts]
        started = zip(self.batch(ids, max_new_tokens, **sampling).answers, prompts, ids, strict=True)
        return [Answer(tokens, self.tokenizer.stream(tokens, prompt, own, stop)) for tokens, prompt, own in started]

    def logits(self, prompt: ArrayLike, steps: ArrayLike = ()) -> NDArray[np.float32]:
        """Returns [1 + len(steps), vocabulary]: the logits after the prompt, and after each id of steps in turn.

        They come from the kernels that generation uses.
        """
        first, rest, result = _ids("prompt", prompt), _ids("steps", steps), new_handle()
        arguments = (self._handle, first.ctypes.data, first.size, rest.ctypes.data, rest.size)
        interruptible(lambda cancel: api().generator_logits(*arguments, cancel, result))
        return OrtValue(result).numpy()

    def stats(self) -> dict[str, Any]:
        """Returns counted facts, where the last run is the last step."""
        return call_for_json(api().generator_stats, self._handle)

    def close(self) -> None:
        """Frees the device's memory without waiting for the garbage collector."""
        self._closed = True
        if handle := vars(self).pop("_handle", None):
            handle.close()

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        if self._fingerprint is None:
            self._fingerprint = fingerprint(self.path, self._found.files, is_onnx=self._found.kind == "onnx")
        return versioned({k: value for k, value in vars(self).items() if k not in _NOT_PICKLED})

    def __setstate__(self, pickled: tuple[int, dict[str, Any]]) -> None:
        vars(self).update(unversioned(pickled))

    def __enter__(self) -> Generator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _located(model: str | os.PathLike[str]) -> str | os.PathLike[str]:
    return model if hub.is_repository(model) else Path(model).absolute()


def _ids(name: str, ids: ArrayLike) -> NDArray[np.int32]:
    array = np.asarray(ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise errors.InvalidArgument(f"{name}: got {array.dtype} {list(array.shape)}, want a flat list of token ids")
    narrow = array.astype(np.int32)
    if (narrow != array).any():
        raise errors.InvalidArgument(f"{name}: the id {array[narrow != array][0]} is outside the vocabulary")
    return narrow
