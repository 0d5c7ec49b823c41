"""A stream's keywords, as the library takes them."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

from . import abi, errors

_INT32_MAX = 2**31 - 1


def apply_settings(
    sampling: abi.Sampling,
    *,
    max_new_tokens: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    repetition_penalty: float | None = None,
    presence_penalty: float | None = None,
    frequency_penalty: float | None = None,
    logit_bias: Mapping[int, float] | None = None,
    logprobs: int | None = None,
    seed: int | None = None,
    ignore_eos: bool = False,
    ignore_default_length: bool = False,
    constrained: bool = False,
) -> None:
    """Changes a model's defaults where a setting isn't None."""
    if temperature is None and sampling.temperature == 0 and ((top_k or 0) > 1 or (top_p or 1) < 1 or min_p):
        temperature = 1  # Narrowing the draw asks for one, though the model's default is greedy.
    reals = {"temperature": temperature, "top_p": top_p, "min_p": min_p, "repetition_penalty": repetition_penalty}
    reals |= {"presence_penalty": presence_penalty, "frequency_penalty": frequency_penalty}
    for name, real in reals.items():
        if real is not None:
            setattr(sampling, name, real)
    if ignore_default_length:
        sampling.max_new_tokens = sampling.max_length = 0
    for name, number in {"max_new_tokens": max_new_tokens, "top_k": top_k}.items():
        if number is not None:
            setattr(sampling, name, count(name, number))
    if logit_bias:
        tokens = [count("logit_bias", int(token)) for token in logit_bias]
        sampling.bias_tokens = (ctypes.c_int32 * len(tokens))(*tokens)
        sampling.bias_values = (ctypes.c_float * len(tokens))(*logit_bias.values())
        sampling.bias_count = len(tokens)
    if logprobs is not None and logprobs is not False:
        sampling.logprobs, sampling.alternatives = True, 0 if logprobs is True else count("logprobs", logprobs)
    sampling.seed, sampling.random_seed, sampling.constrained = seed or 0, seed is None, constrained
    if ignore_eos:
        sampling.end_token_count = 0


def count(name: str, value: int) -> int:
    """ctypes would wrap a number that doesn't fit."""
    if not 0 <= value <= _INT32_MAX:
        raise errors.InvalidArgument(f"{name}: got {value}, want 0 to {_INT32_MAX}")
    return value
