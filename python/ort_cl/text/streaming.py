"""Turns a stream of ids into a stream of text."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

Decode = Callable[[Sequence[int]], str]

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
# Stray bytes look like an unfinished character, which has at most three tokens. They mustn't be held for ever.
_MOST_IN_PART, _MOST_HELD = 3, 16


def decode_stream(decode: Decode, ids: Iterable[int], context: Sequence[int] = ()) -> Iterator[str]:
    """Yields text as soon as it ends in a whole character.

    New ids are decoded after the previous piece's ids (at first, context), because some tokenizers drop the space
    that starts a text. The tokenizers library's DecodeStream won't do: it raises an error at a stray byte, which
    sampling can give, and can't be made to give up its last text.
    """
    shown, pending = list(context), list[int]()
    for token in ids:
        pending.append(token)
        text = _added_text(decode, shown, pending)
        if text and not text.endswith(_INCOMPLETE):
            yield text
            shown, pending = pending, []
        elif len(pending) > _MOST_HELD:
            old, new = pending[:-_MOST_IN_PART], pending[-_MOST_IN_PART:]
            settled = _added_text(decode, shown, old)
            if text == settled + decode(new) or _INCOMPLETE not in decode(new):  # so no character is cut
                if settled:
                    yield settled
                shown, pending = old if settled else shown, new
    if pending and (text := _added_text(decode, shown, pending)):
        yield text


def _added_text(decode: Decode, shown: list[int], pending: list[int]) -> str:
    before, after = decode(shown), decode(shown + pending)
    # With byte fallback, one stray byte spoils the whole run of bytes before it.
    return after[len(before) :] if after.startswith(before) else decode(pending)


def until_stop(pieces: Iterable[str], stop: str | Sequence[str]) -> Generator[str, None, bool]:
    """Yields the text before the first stop string, and returns whether there was one."""
    cursor = Cursor(pieces)
    yield from cursor.until(*([stop] if isinstance(stop, str) else stop))
    return bool(cursor.found)


class Cursor:
    """Reads text that arrives in pieces. What it finds never depends on where they were cut."""

    def __init__(self, pieces: Iterable[str]) -> None:
        #: The marker that ended the last `until`, or "" if the text ended.
        self.found = ""
        self._pieces, self._held = iter(pieces), ""

    def until(self, *markers: str) -> Iterator[str]:
        """Yields the text before the first marker to be completed, and passes over that.

        It holds back only what may turn out to begin one.
        """
        markers, self.found = tuple(filter(None, markers)), ""
        longest = max(map(len, markers), default=0)
        while self._held or self._more():
            held = self._held
            if matches := [(at + len(marker), at) for marker in markers if (at := held.find(marker)) >= 0]:
                end, safe = min(matches)
                self.found, self._held = held[safe:end], held[end:]
            else:
                tails = range(max(len(held) - longest, 0), len(held))
                safe = next((at for at in tails if any(m.startswith(held[at:]) for m in markers)), len(held))
                self._held = held[safe:]
            if safe:
                yield held[:safe]
            if matches:
                return
            if not self._more():
                break
        rest, self._held = self._held, ""
        if rest:
            yield rest

    def begins(self, *options: str) -> str:
        """Returns the option that comes next, after any white space, or "". It consumes nothing."""
        while options:
            text = self._held.lstrip()
            for option in options:
                if text.startswith(option):
                    return option
            if not any(option.startswith(text) for option in options) or not self._more():
                break
        return ""

    def take(self, *options: str) -> str:
        """Like begins, but passes over what it finds."""
        option = self.begins(*options)
        if option:
            self._held = self._held.lstrip().removeprefix(option)
        return option

    def skip(self, marker: str) -> None:
        """Passes over the marker if it comes next, even where the text ends within it."""
        if not self.take(marker) and marker.startswith(self._held.lstrip()):
            self._held = ""

    def skip_space(self) -> None:
        self._held = self._held.lstrip()
        while not self._held and self._more():
            self._held = self._held.lstrip()

    def put_back(self, text: str) -> None:
        self._held = text + self._held

    def json_object(self) -> Iterator[str]:
        """Yields the text from an opening brace to the one that closes it."""
        self.skip_space()
        depth, quoted, escaped = 0, False, False
        while self._held or self._more():
            piece, self._held = self._held, ""
            for at, character in enumerate(piece):
                if quoted:
                    quoted, escaped = escaped or character != '"', not escaped and character == "\\"
                    continue
                quoted = character == '"'
                depth += (character == "{") - (character == "}")
                if depth == 0:
                    self._held = piece[at + 1 :]
                    yield piece[: at + 1]
                    return
            yield piece

    def _more(self) -> bool:
        piece = next(filter(None, self._pieces), "")
        self._held += piece
        return bool(piece)
