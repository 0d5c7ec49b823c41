"""Turns a model's prompts into ids, and its ids into text."""

from __future__ import annotations

import functools
import json
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..choice import Choice
from ..extras import llm_extra
from ..jsonfile import read_optional_json
from .gguf import describe_chat, describe_tokenizer
from .streaming import Decode, decode_stream, until_stop

with llm_extra("working with text"):
    import tokenizers

    from .chat import Chat, Messages, Tools

_log = logging.getLogger("ort_cl")


class Tokenizer:
    """Reads a GGUF file's tokenizer, or tokenizer.json and its companions from beside the model or one folder up.

    files are the model's. They may have companions elsewhere, such as an adapter's.
    """

    def __init__(self, model: Path, files: Iterable[Path] = ()) -> None:
        if _is_gguf(model):
            templates, config, self.description, self._codec = model, *_read_gguf(model)
        else:
            folder, places = _find_folder(model), {file.name: file.parent for file in files}
            config_folder = places.get("tokenizer_config.json", folder)
            templates = places.get("chat_template.jinja", config_folder)
            config, self.description, self._codec = _read_folder(folder, config_folder)
        self.chat = Chat(templates, config)

    @property
    def has_chat_template(self) -> bool:
        return self.chat.has_template

    @property
    def size(self) -> int:
        """One more than the largest id."""
        return int(max(self._codec.get_vocab().values())) + 1

    def id_of(self, token: str) -> int | None:
        found: int | None = self._codec.token_to_id(token)
        return found

    def encode(
        self, prompt: str | Messages, tools: Tools | None = None, chat_template_kwargs: Mapping[str, Any] | None = None
    ) -> list[int]:
        """A string is taken as it is. Messages go through the chat template, which writes its own special tokens."""
        plain = isinstance(prompt, str)
        if plain and (tools or chat_template_kwargs):
            raise ValueError("tools and chat_template_kwargs go to the chat template; give messages, not a string")
        text = prompt if isinstance(prompt, str) else self.render(prompt, tools, chat_template_kwargs)
        return list(self._codec.encode(text, add_special_tokens=plain).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are left out."""
        return str(self._codec.decode(list(ids), skip_special_tokens=True))

    def decoder(self, kept: Collection[str]) -> Decode:
        """Returns a function like decode, which leaves in the special tokens that are part of any text in kept."""
        texts = "\0".join(kept)
        hidden = {token for token, text in self._special_tokens.items() if text not in texts}
        return lambda ids: str(self._codec.decode([i for i in ids if i not in hidden], skip_special_tokens=False))

    @functools.cached_property
    def _special_tokens(self) -> dict[int | None, str]:
        added = json.loads(self.description).get("added_tokens") or ()
        return {self.id_of(token["content"]): token["content"] for token in added if token["special"]}

    def stream(
        self, tokens: Iterable[int], prompt: str | Messages, ids: Sequence[int], stop: str | Sequence[str]
    ) -> Iterator[str]:
        """Yields the text of the tokens that follow a prompt, whose encoding is ids."""
        decode = self.decoder([stop] if isinstance(stop, str) else stop) if stop else self.decode
        # A continued string keeps the space before its next word. A new message doesn't start with one.
        return until_stop(decode_stream(decode, tokens, ids if isinstance(prompt, str) else ()), stop)

    def render(
        self, messages: Messages, tools: Tools | None = None, chat_template_kwargs: Mapping[str, Any] | None = None
    ) -> str:
        """Returns the text that asks for the assistant's next message. tools are JSON schemas of functions."""
        return self.chat.render(messages, tools, chat_template_kwargs or {})


def _is_gguf(model: Path) -> bool:
    if not model.is_file():
        return False
    with model.open("rb") as file:
        return file.read(4) == b"GGUF"


def _read_gguf(model: Path) -> tuple[dict[str, Any], str, Any]:
    keys = Choice().describe(model).get("tokenizer", {})
    try:
        description = json.dumps(describe_tokenizer(keys))
        return describe_chat(keys), description, _codec(description)
    except Exception as error:  # the library raises plain Exception
        raise ValueError(f"{model}: its tokenizer can't be used ({error}); pass ids to Generator.tokens") from None


def _find_folder(model: Path) -> Path:
    for folder in model.absolute().parents[:2]:
        if (folder / "tokenizer.json").is_file():
            return folder
    raise FileNotFoundError(
        f"{model.parent}: has no tokenizer.json; copy the model's own there, or pass ids to Generator.tokens"
    )


def _read_folder(folder: Path, config_folder: Path) -> tuple[dict[str, Any], str, Any]:
    config = {
        **read_optional_json(config_folder / "special_tokens_map.json"),
        **read_optional_json(config_folder / "tokenizer_config.json"),
    }
    try:
        description = (folder / "tokenizer.json").read_text(encoding="utf-8-sig")
        codec = _codec(description)
    except Exception as error:  # the library raises plain Exception
        raise ValueError(f"{folder / 'tokenizer.json'}: can't be read ({error}); download it again") from None
    stated = config.get("added_tokens_decoder") or {}
    absent = {int(i): token for i, token in stated.items() if codec.token_to_id(token["content"]) is None}
    if absent and not config_folder.samefile(folder):
        token = absent[min(absent)]["content"]
        raise ValueError(f"{config_folder}: adds the token {token!r}, so it needs a tokenizer.json")
    if absent:
        description = _with_tokens(description, max(codec.get_vocab().values()) + 1, absent, config_folder)
        codec = _codec(description)
    return config, description, codec


def _with_tokens(description: str, next_id: int, tokens: Mapping[int, dict[str, Any]], where: Path) -> str:
    """Adds tokens that only tokenizer_config.json has. transformers gives each the next id, whatever that file says."""
    whole = json.loads(description)
    added = list(whole.get("added_tokens") or ())
    for stated_id, token in sorted(tokens.items()):
        if stated_id == next_id:
            flags = {key: token.get(key, False) for key in ("single_word", "lstrip", "rstrip", "special")}
            normalized = token.get("normalized", not flags["special"])
            added.append({"id": next_id, "content": token["content"], "normalized": normalized, **flags})
            next_id += 1
        else:
            message = (
                "%s: tokenizer_config.json gives %r the id %d, which doesn't follow tokenizer.json's; it stays text"
            )
            _log.warning(message, where, token["content"], stated_id)
    return json.dumps(whole | {"added_tokens": added})


def _codec(description: str) -> Any:
    """Turns off the padding and truncation that some files carry over from training."""
    tokenizer: Any = tokenizers.Tokenizer.from_str(description)
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
