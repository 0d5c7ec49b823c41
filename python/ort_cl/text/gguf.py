"""Turns the tokenizer in a GGUF file into what tokenizer.json and tokenizer_config.json would hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

Keys = Mapping[str, Any]

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_LEAD, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _pattern(words: str, digits: int, after_signs: str = "", letters: str = r"\p{L}") -> str:
    return rf"{words}|\p{{N}}{{1,{digits}}}| ?[^\s{letters}\p{{N}}]+[\r\n{after_signs}]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def _cased(ending: str) -> str:
    return f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"


class _Splitting(NamedTuple):
    """How text is cut into words before merging. Some take a word that is a token as it is, and add a start token."""

    patterns: list[str]
    whole_words: bool = False


_WORDS = rf"{_ENDINGS}|{_LEAD}\p{{L}}+"
_SPLITTINGS = {
    name: splitting
    for names, splitting in {
        "default": _Splitting([r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]"]),
        "gpt-2 phi-2 mpt olmo": _Splitting([_GPT2]),
        "smollm starcoder refact command-r codeshell exaone minerva-7b": _Splitting([r"\p{N}", _GPT2]),
        "llama3 llama-v3 llama-bpe falcon3 pixtral lfm2": _Splitting([_pattern(_WORDS, 3)], whole_words=True),
        "dbrx smaug-bpe": _Splitting([_pattern(_WORDS, 3)]),
        "qwen2 deepseek-r1-qwen stablelm2": _Splitting([_pattern(_WORDS, 1)]),
        "qwen35": _Splitting([_pattern(rf"{_ENDINGS}|{_LEAD}[\p{{L}}\p{{M}}]+", 1, letters=r"\p{L}\p{M}")]),
        "tekken": _Splitting([_pattern(_cased(""), 1, "/")], whole_words=True),
        "gpt-4o": _Splitting([_pattern(_cased(f"{_ENDINGS}?"), 3, "/")]),
    }.items()
    for name in names.split()
}


def describe_tokenizer(keys: Keys) -> dict[str, Any]:
    """keys are the file's that begin "tokenizer.", without that."""
    kind, tokens = keys.get("ggml.model"), _list(keys, "tokens")
    types = _list(keys, "token_type", len(tokens)) if "ggml.token_type" in keys else [_NORMAL] * len(tokens)
    vocabulary = {token: i for i, token in enumerate(tokens)}
    if kind == "gpt2":
        has_words = any(len(token) > 1 and types[i] == _NORMAL for token, i in vocabulary.items())
        parts, starts = _byte_pairs(keys, vocabulary, has_words)
    elif kind == "llama":
        parts, starts = _sentence_pieces(keys, vocabulary), True
    else:
        raise ValueError(f"tokenizer.ggml.model is {kind!r}, and only gpt2 and llama are supported")
    plain = dict.fromkeys(["single_word", "lstrip", "normalized"], False)
    # Phi-3's markers swallow the white space after them, and its files don't say so.
    strips = keys.get("architecture") == "phi3" and kind == "llama"
    added = [
        {"id": i, "content": token, "special": types[i] != _USER_DEFINED, **plain}
        | {"rstrip": strips and token not in ("<unk>", "<s>", "<|endoftext|>")}
        for token, i in vocabulary.items()
        if token and types[i] in (_UNKNOWN, _CONTROL, _USER_DEFINED)
    ]
    before = _token(keys, "bos") if keys.get("ggml.add_bos_token", starts) else None
    after = _token(keys, "eos") if keys.get("ggml.add_eos_token") else None
    text = {"Sequence": {"id": "A", "type_id": 0}}
    first, last = ([{"SpecialToken": {"id": token, "type_id": 0}}] if token else [] for token in (before, after))
    framing = {
        "type": "TemplateProcessing",
        "single": [*first, text, *last],
        "pair": [*first, text, {"Sequence": {"id": "B", "type_id": 1}}, *last],
        "special_tokens": {t: {"id": t, "ids": [vocabulary[t]], "tokens": [t]} for t in (before, after) if t},
    }
    return {"version": "1.0", "added_tokens": added, "post_processor": framing, **parts}


def describe_chat(keys: Keys) -> dict[str, Any]:
    """Returns the special tokens and the chat templates."""
    names = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
    templates = [
        {"name": key.partition(".")[2] or "default", "template": value}
        for key, value in keys.items()
        if key.partition(".")[0] == "chat_template" and isinstance(value, str)
    ]
    return {"chat_template": templates, **{name: _token(keys, kind) for name, kind in names.items()}}


def _byte_pairs(keys: Keys, vocabulary: dict[str, int], has_words: bool) -> tuple[dict[str, Any], bool]:
    name = keys.get("ggml.pre", "default")
    if name not in _SPLITTINGS:
        raise ValueError(f"tokenizer.ggml.pre is {name!r}, and only these are supported: {', '.join(_SPLITTINGS)}")
    patterns, whole_words = _SPLITTINGS[name]
    splits = [{"type": "Split", "pattern": {"Regex": p}, "behavior": "Isolated", "invert": False} for p in patterns]
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    listed = (merge.split(" ") for merge in (_list(keys, "merges") if has_words else []))
    merges = [pair for pair in listed if all(token in vocabulary for token in (*pair, "".join(pair)))]
    return {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, as_bytes]},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "ignore_merges": whole_words},
        "decoder": as_bytes,
    }, whole_words


def _sentence_pieces(keys: Keys, vocabulary: dict[str, int]) -> dict[str, Any]:
    """SentencePiece joins whichever neighbours make the token with the best score."""
    scores = _list(keys, "scores", len(keys["ggml.tokens"]))
    if len(set(scores)) == 1:  # the converter had none, but the ids are in their order, except for runs of spaces
        scores = [-i if token.strip(_SPACE) else -len(scores) for i, token in enumerate(keys["ggml.tokens"])]
    merges = [
        [token[:cut], token[cut:]]
        for token in sorted(vocabulary, key=lambda token: (-scores[vocabulary[token]], -len(token)))
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    ]
    normalisers: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"String": " "}, "content": _SPACE}]
    decoders: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if keys.get("ggml.add_space_prefix", True):
        normalisers.insert(0, {"type": "Prepend", "prepend": _SPACE})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    model = {"type": "BPE", "vocab": vocabulary, "merges": merges, "byte_fallback": True}
    return {
        "normalizer": {"type": "Sequence", "normalizers": normalisers},
        "model": {**model, "unk_token": _token(keys, "unknown")},
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _list(keys: Keys, name: str, length: int | None = None) -> list[Any]:
    items = keys.get(f"ggml.{name}")
    if not isinstance(items, list) or length not in (None, len(items)):
        raise ValueError(f"tokenizer.ggml.{name} is missing, or isn't a list of the right length")
    return items


def _token(keys: Keys, kind: str) -> str | None:
    """SentencePiece's first three tokens needn't be named."""
    usual = {"unknown": 0, "bos": 1, "eos": 2} if keys.get("ggml.model") == "llama" else {}
    index, tokens = keys.get(f"ggml.{kind}_token_id", usual.get(kind, -1)), keys["ggml.tokens"]
    return tokens[int(index)] if 0 <= index < len(tokens) else None
