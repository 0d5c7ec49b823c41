"""Turns a stream of ids into a stream of text."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

Decode = Callable[[Sequence[int]], str]

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


def decode_stream(decode: Decode, ids: Iterable[int], context: Sequence[int] = ()) -> Iterator[str]:
    """Yields text as soon as it ends in a whole character.

    New ids are decoded after the previous piece's ids (at first, context), because some tokenizers drop the space
    that starts a text.
    """
    shown, pending = list(context), list[int]()
    for token in ids:
        pending.append(token)
        text = _added_text(decode, shown, pending)
        if text and not text.endswith(_INCOMPLETE):
            yield text
            shown, pending = pending, []
    if pending and (text := _added_text(decode, shown, pending)):
        yield text


def _added_text(decode: Decode, shown: list[int], pending: list[int]) -> str:
    before, after = decode(shown), decode(shown + pending)
    # With byte fallback, one stray byte spoils the whole run of bytes before it.
    return after[len(before) :] if after.startswith(before) else decode(pending)


def until_stop(pieces: Iterable[str], stop: str | Sequence[str]) -> Generator[str, None, bool]:
    """Yields the text before the first stop string, holding back whatever may turn out to begin one.

    It returns whether there was one.
    """
    stops = [text for text in ([stop] if isinstance(stop, str) else stop) if text]
    held, found = "", list[int]()
    for piece in pieces:
        held += piece
        if found := [at for text in stops if (at := held.find(text)) >= 0]:
            held = held[: min(found)]
            break
        safe = next(at for at in range(len(held) + 1) if at == len(held) or any(s.startswith(held[at:]) for s in stops))
        if safe:
            yield held[:safe]
            held = held[safe:]
    if held:
        yield held
    return bool(found)
