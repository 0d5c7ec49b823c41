"""Grammars that an answer must follow. llguidance says which tokens may come next, and the device applies that."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .. import errors
from ..extras import llm_extra
from .schema import enforceable

with llm_extra("following a JSON schema or a regular expression"):
    import llguidance

LONGEST_GRAMMAR = 200_000

# With free white space a small model can go on for ever, so it writes as json.dumps does. Nothing is approximated.
_JSON_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_LIMITS = llguidance.LLParserLimits(verbose_errors=False)


def json_rule(schema: Mapping[str, Any]) -> str:
    """Returns the expression, in llguidance's dialect of Lark, for the JSON that fits a schema."""
    if not isinstance(schema, Mapping):
        raise errors.InvalidArgument(f"json_schema: got a {type(schema).__name__}, want a dict")
    return "%json " + json.dumps(enforceable(schema) | {"x-guidance": _JSON_OPTIONS}, ensure_ascii=False)


class Vocabulary:
    """The bytes of a model's tokens, indexed for grammars."""

    def __init__(self, description: str, size: int, end_tokens: Sequence[int]) -> None:
        """description is the text of a tokenizer.json with so many tokens."""
        ends = [token for token in end_tokens if token < size]
        if not ends:  # llguidance needs one
            whole, flags = (
                json.loads(description),
                dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False),
            )
            added = [
                *(whole.get("added_tokens") or ()),
                {"id": size, "content": "<|no more|>", "special": True, **flags},
            ]
            description, ends = json.dumps(whole | {"added_tokens": added}), [size]
        try:
            self._tokens = llguidance.LLTokenizer(description, eos_token=ends)
        except ValueError as error:
            raise errors.InvalidArgument(f"llguidance can't read this model's tokenizer: {error}") from None
        self._markers = [self._tokens.decode_str([token]) for token in range(size) if self.is_marker(token)]

    def bytes_of(self, token: int) -> bytes:
        return self._tokens.decode_bytes([token])

    def is_marker(self, token: int) -> bool:
        """Whether a grammar must name the token by its id, since no text matches it."""
        return self._tokens.is_special_token(token)

    def guide(self, json_schema: Mapping[str, Any] | None, regex: str | None, grammar: str | None) -> Guide:
        if [json_schema, regex, grammar].count(None) != 2:
            raise errors.InvalidArgument("give only one of json_schema, regex and grammar")
        if json_schema is not None:
            name, source = "json_schema", f"start: {json_rule(json_schema)}"
        elif regex is not None:
            name, source = "regex", f"start: /{llguidance.regex_to_lark(regex, 'd')}/"
        else:
            name, source = "grammar", str(grammar)
        if len(source) > LONGEST_GRAMMAR:
            raise errors.InvalidArgument(f"{name}: has {len(source):,} characters, and the most is {LONGEST_GRAMMAR:,}")
        if not self._can_force(source.replace("\\", "")):
            source = f'%llguidance {{"no_forcing": true}}\n{source}'
        guide = Guide(
            name, llguidance.LLMatcher(self._tokens, source, log_level=0, limits=_LIMITS), self._tokens.eos_tokens
        )
        guide.mask()  # some faults show only now
        return guide

    def _can_force(self, text: str) -> bool:
        """llguidance tokenises what a grammar forces, and refuses its own tokens if they don't spell just that.

        They don't for a special token's text, or if the tokenizer normalises it or puts a space before it.
        """
        if any(marker and marker in text for marker in self._markers):
            return False
        return self._tokens.decode_bytes(self._tokens.tokenize_str(text)) == text.encode()


class Guide:
    """An answer's place in its grammar."""

    def __init__(self, name: str, matcher: llguidance.LLMatcher, end_tokens: Sequence[int]) -> None:
        self._name, self._matcher, self.end_tokens = name, matcher, end_tokens
        self._check()

    def copy(self) -> Guide:
        return Guide(self._name, self._matcher.deep_copy(), self.end_tokens)

    def mask(self) -> bytes:
        """Returns a bit for each token, set if it may come next."""
        mask = self._matcher.compute_bitmask()
        self._check()
        return mask

    def advance(self, token: int) -> bool:
        """Returns whether anything may follow the token."""
        self._matcher.consume_token(token)
        self._check()
        return not self._matcher.is_stopped()

    def _check(self) -> None:
        if self._matcher.is_error():
            lines = re.sub(r"^at \d+\(\d+\): ", "", self._matcher.get_error()).splitlines()
            shown = "; ".join(line for line in lines if not re.match(r" *(\d+ \||\^?$)", line))  # without its quotation
            raise errors.InvalidArgument(f"{self._name}: can't be enforced: {shown[:500]}")
