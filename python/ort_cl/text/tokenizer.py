"""A model's tokenizer and chat template."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..extras import llm_extra
from ..jsonfile import read_optional_json
from .streaming import decode_stream, until_stop

with llm_extra("working with text"):
    import tokenizers

    from .template import ChatTemplate

Messages = Sequence[Mapping[str, Any]]


class Tokenizer:
    """Reads tokenizer.json and its companions from beside the model or, as on the hub, from one folder up."""

    def __init__(self, model: Path) -> None:
        folder = next((f for f in model.absolute().parents[:2] if (f / "tokenizer.json").is_file()), None)
        if folder is None:
            raise FileNotFoundError(
                f"{model.parent}: has no tokenizer.json; copy the model's own there, or pass ids to Generator.tokens"
            )
        self._folder = folder
        try:
            loaded: Any = tokenizers.Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8-sig"))
            self._codec: Any = _uncropped(loaded)
        except Exception as error:  # the library raises plain Exception
            raise ValueError(f"{folder / 'tokenizer.json'}: can't be read ({error}); download it again") from None
        self._config = {
            **read_optional_json(folder / "special_tokens_map.json"),
            **read_optional_json(folder / "tokenizer_config.json"),
        }
        self._template_source = self._find_template()
        self._template: ChatTemplate | None = None

    @property
    def has_chat_template(self) -> bool:
        return self._template_source is not None

    def encode(self, prompt: str | Messages) -> list[int]:
        """A string is taken as it is. Messages go through the chat template, which writes its own special tokens."""
        plain = isinstance(prompt, str)
        text = prompt if isinstance(prompt, str) else self.render(prompt)
        return list(self._codec.encode(text, add_special_tokens=plain).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are left out."""
        return str(self._codec.decode(list(ids), skip_special_tokens=True))

    def stream(
        self, tokens: Iterable[int], prompt: str | Messages, ids: Sequence[int], stop: str | Sequence[str]
    ) -> Iterator[str]:
        """Yields the text of the tokens that follow a prompt, whose encoding is ids."""
        # A continued string keeps the space before its next word. A new message doesn't start with one.
        return until_stop(decode_stream(self.decode, tokens, ids if isinstance(prompt, str) else ()), stop)

    def render(self, messages: Messages) -> str:
        """Returns the text that asks for the assistant's next message."""
        if self._template_source is None:
            raise ValueError(f"{self._folder}: the model has no chat template; give the prompt as a string")
        if self._template is None:
            self._template = ChatTemplate(self._template_source, str(self._folder))
        tokens = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in self._config.items()
            if name.endswith("_token") and isinstance(value, str | dict)
        }
        return self._template.render(messages, tokens)

    def _find_template(self) -> str | None:
        if (file := self._folder / "chat_template.jinja").is_file():
            return file.read_text(encoding="utf-8-sig")
        template = self._config.get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry.get("name") == "default"), None)
        return str(template) if template else None


def _uncropped(tokenizer: Any) -> Any:
    """Turns off the padding and truncation that some files carry over from training."""
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
