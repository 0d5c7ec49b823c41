"""A sentence-transformers model: an encoder, and the pooling that its modules.json names."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import errors, hub
from ..jsonfile import read_json, read_optional_json
from ..native import Options
from ..session import InferenceSession
from ..settings import PROVIDER, RunOptions

Array = NDArray[np.float32]

# Bounds a run's scratch memory.
_TOKENS_AT_ONCE = 8192
# By their old and new names, in the order in which the old keys join them. Each takes [tokens, width].
_POOLINGS: dict[tuple[str, str], Callable[[Array], Any]] = {
    ("cls_token", "cls"): lambda states: states[0],
    ("max_tokens", "max"): lambda states: states.max(0),
    ("mean_tokens", "mean"): lambda states: states.mean(0),
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"): lambda states: states.sum(0) / len(states) ** 0.5,
    ("weightedmean_tokens", "weightedmean"): lambda states: np.average(states, 0, np.arange(1, len(states) + 1)),
    ("lasttoken", "lasttoken"): lambda states: states[-1],
}
_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}


def is_embedding_model(model: str | os.PathLike[str]) -> bool:
    if hub.is_repository(model):
        return "modules.json" in hub.Repository(str(model)).files
    return Path(model, "modules.json").is_file()


class Embedder:
    """Turns texts into vectors. model is a folder or a Hugging Face id, and variant picks among its ONNX files."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        options: Options | None = None,
        *,
        variant: str | None = None,
        context_length: int | None = None,
    ) -> None:
        from ..text.tokenizer import Tokenizer
        from .bert import bert_model

        folder, weights = _files(model, variant)
        config, settings = read_json(folder / "config.json"), read_optional_json(folder / "sentence_bert_config.json")
        self._poolings, self._normalises = _modules(folder)
        self._tokenizer, self._lowers = Tokenizer(folder / "model.onnx"), settings.get("do_lower_case", False)
        prompts = read_optional_json(folder / "config_sentence_transformers.json")
        self._prefix: str = prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), "")
        self._width: int | None = prompts.get("truncate_dim")
        self._vocabulary_size: int = config["vocab_size"]
        stated = read_optional_json(folder / "tokenizer_config.json").get("model_max_length")
        limits = [settings.get("max_seq_length", stated), config.get("max_position_embeddings"), context_length]
        #: The most tokens in a text.
        self.context_length = int(min(filter(None, limits), default=_TOKENS_AT_ONCE))
        source = weights if weights.suffix == ".onnx" else bert_model(config, weights)
        self._session = InferenceSession(source, providers=[(PROVIDER, dict(options or {}))])
        self._inputs = {each.name: each.type.removeprefix("tensor(")[:-1] for each in self._session.get_inputs()}
        if others := self._inputs.keys() - _INPUTS:
            raise errors.NotImplemented(f"{weights}: has the input {min(others)}; an encoder takes {sorted(_INPUTS)}")
        self._turn = threading.Lock()

    def encode(self, text: str) -> list[int]:
        text = (self._prefix + text).strip()
        return self._tokenizer.encode(text.lower() if self._lowers else text)

    def is_framed(self, ids: Sequence[int]) -> bool:
        """Whether ids have the special tokens that the tokenizer puts around a text. Those of OpenAI's don't."""
        frame = self._tokenizer.encode("")
        return set(frame) <= {*ids[: len(frame)], *ids[-len(frame) :]}

    def embed(
        self, rows: Sequence[Sequence[int]], dimensions: int | None = None, run_options: RunOptions | None = None
    ) -> Array:
        """Returns a vector for each list of ids, cut to its first dimensions."""
        if (largest := max(map(max, rows))) >= self._vocabulary_size:
            raise errors.InvalidArgument(f"input: the id {largest} is outside the vocabulary")
        waiting, pooled = sorted(range(len(rows)), key=lambda i: -len(rows[i])), {}
        while waiting:
            count = max(_TOKENS_AT_ONCE // len(rows[waiting[0]]), 1)
            batch, waiting = waiting[:count], waiting[count:]
            for i, states in zip(batch, self._states([rows[i] for i in batch], run_options), strict=True):
                pooled[i] = np.concatenate([pool(states[: len(rows[i])]) for pool in self._poolings])
        vectors = np.array([pooled[i] for i in range(len(rows))], np.float32)
        if (dimensions or 0) > vectors.shape[1]:
            raise errors.InvalidArgument(f"dimensions: got {dimensions}, and the model has {vectors.shape[1]}")
        vectors = vectors[:, :dimensions]
        if self._normalises:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors[:, : dimensions or self._width]  # sentence-transformers cuts after it normalises

    def warm_up(self) -> None:
        self.embed([[0] * 9, [0] * 3])

    def stats(self) -> dict[str, Any]:
        return self._session.stats()

    def close(self) -> None:
        del self._session

    def _states(self, rows: list[Sequence[int]], run_options: RunOptions | None) -> Array:
        mask = np.arange(len(rows[0])) < np.array([[len(row)] for row in rows])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        feeds = {name: given[name].astype(kind) for name, kind in self._inputs.items()}
        with self._turn:
            states = self._session.run(None, feeds, run_options)[0]
        if states.shape[:-1] != mask.shape:
            raise errors.NotImplemented("the model's first output must have a vector for each token")
        return states.astype(np.float32)


def _files(model: str | os.PathLike[str], variant: str | None) -> tuple[Path, Path]:
    """Returns the model's folder and its weights, having downloaded them if need be."""
    repository = hub.Repository(str(model)) if hub.is_repository(model) else None
    folder = Path(model)
    names = repository.files if repository else [file.relative_to(folder).as_posix() for file in folder.rglob("*")]
    stem = f"model_{variant}" if variant else "model"
    wanted = [f"onnx/{stem}.onnx", f"{stem}.onnx", *([] if variant else ["model.safetensors"])]
    main = next((name for name in wanted if name in names), None)
    if main is None:
        raise FileNotFoundError(f"{model}: has none of {', '.join(wanted)}")
    if repository:
        beside = [name for name in names if name.endswith(".json") or (name.startswith(main) and name != main)]
        folder = repository.fetch([*beside, main]) or folder
    return folder, folder / main


def _modules(folder: Path) -> tuple[list[Callable[[Array], Any]], bool]:
    """Returns the poolings, and whether the vectors are normalised."""
    try:
        modules = json.loads((folder / "modules.json").read_text(encoding="utf-8-sig"))
        kinds, paths = [module["type"].rpartition(".")[2] for module in modules], [module["path"] for module in modules]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{folder / 'modules.json'}: isn't a list of modules ({error}); download it again") from None
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise errors.NotImplemented(
            f"{folder}: has the modules {kinds}; only Transformer, Pooling and Normalize can run"
        )
    file = folder / paths[1] / "config.json"
    config, known = read_json(file), {new: pool for (_, new), pool in _POOLINGS.items()}
    modes = config.get("pooling_mode") or [new for old, new in _POOLINGS if config.get(f"pooling_mode_{old}")]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not known.keys() >= set(modes):
        raise errors.NotImplemented(f"{file}: names the pooling {modes}, and the known ones are {', '.join(known)}")
    has_prompt = read_optional_json(folder / "config_sentence_transformers.json").get("default_prompt_name")
    if has_prompt and not config.get("include_prompt", True):
        raise errors.NotImplemented(f"{file}: pooling that leaves out the default prompt isn't supported")
    return [known[mode] for mode in modes], "Normalize" in kinds
