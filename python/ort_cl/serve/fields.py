"""The fields of OpenAI's requests. One that isn't here is refused by name, unless it is null."""

from __future__ import annotations

import codecs
import functools
import operator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from .refusal import Refusal

MOST_CHOICES = 128


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _several(value: Any) -> Any:
    """A text or a list of ids stands for a list of one."""
    return [value] if isinstance(value, list) and value and isinstance(value[0], int) else _listed(value)


def _as_parts(value: Any) -> Any:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


_Count = Annotated[int, Field(ge=0, lt=2**31)]
_Length = Annotated[int, Field(ge=1, lt=2**31)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Alternatives = Annotated[int, Field(ge=0, le=20)]
_Texts = Annotated[list[str | Annotated[list[_Count], Field(fail_fast=True)]], BeforeValidator(_several)]


class _Object(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _as_json_means_it(cls, given: Any) -> Any:
        """A null is no value, and 4.0 is an integer."""
        if not isinstance(given, dict):
            return given
        whole = {key: int(value) for key, value in given.items() if isinstance(value, float) and value.is_integer()}
        return {key: value for key, value in given.items() if value is not None} | whole


class _Echoed(_Object):
    """Clients send messages back with notes of their own, which no model reads."""

    model_config = ConfigDict(extra="ignore")


class Part(_Echoed):
    type: Literal["text", "refusal"]
    text: str = ""
    refusal: str = ""


class Invocation(_Echoed):
    name: str
    arguments: str = ""


class Call(_Echoed):
    id: str
    type: Literal["function"] = "function"
    function: Invocation


class Message(_Echoed):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Part], Field(fail_fast=True), BeforeValidator(_as_parts)] | None = None
    name: str | None = None
    refusal: str = ""
    reasoning_content: str = ""
    tool_calls: list[Call] = Field([], fail_fast=True)
    tool_call_id: str | None = None
    audio: None = None
    function_call: None = None
    # Other servers take these.
    images: list[Any] = Field([], max_length=0)
    prefix: Literal[False] = False


class Function(_Object):
    name: str = Field(pattern=r"^[a-zA-Z0-9_.:-]{1,128}$")
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}, "additionalProperties": False}
    strict: bool = False


class Tool(_Object):
    type: Literal["function"]
    function: Function


class AllowedTools(_Object):
    mode: Literal["auto", "required"]
    tools: list[Tool] = Field(max_length=128)


class ToolChoice(_Object):
    type: Literal["none", "auto", "required", "function", "allowed_tools"]
    function: Function | None = None
    allowed_tools: AllowedTools | None = None


class JsonSchema(_Object):
    name: str = ""
    description: str = ""
    schema_: dict[str, Any] = Field({}, alias="schema")
    strict: bool = False


class ResponseFormat(_Object):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None


class StreamOptions(_Object):
    include_usage: bool = False
    include_obfuscation: bool = False


class Request(_Object):
    model: str | None = None
    user: str | None = None


class Generation(Request):
    max_tokens: _Length | None = None
    n: int = Field(1, ge=1, le=MOST_CHOICES)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    stop: Annotated[list[Annotated[str, Field(max_length=1000)]], BeforeValidator(_listed)] = Field([], max_length=16)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: _Fraction | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None
    logit_bias: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], Annotated[float, Field(ge=-100, le=100)]] = Field(
        {}, max_length=1024
    )
    # Other servers of open models have these too.
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: _Fraction | None = None
    repetition_penalty: float | None = Field(None, gt=0, le=100)
    ignore_eos: bool = False


class ChatRequest(Generation):
    messages: list[Message] = Field(min_length=1, max_length=10_000, fail_fast=True)
    max_completion_tokens: _Length | None = None
    logprobs: bool = False
    top_logprobs: _Alternatives = 0
    tools: list[Tool] = Field([], max_length=128)
    tool_choice: Annotated[ToolChoice, BeforeValidator(lambda v: {"type": v} if isinstance(v, str) else v)] = (
        ToolChoice(type="auto")
    )
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat()
    reasoning_effort: str | None = Field(None, pattern=r"^[a-z]{1,16}$")
    chat_template_kwargs: dict[str, Any] = {}
    modalities: list[Literal["text"]] = Field([], max_length=1)
    verbosity: Literal["medium"] = "medium"
    # These change no answer.
    metadata: Any = None
    prediction: Any = None
    prompt_cache_key: Any = None
    prompt_cache_options: Any = None
    prompt_cache_retention: Any = None
    safety_identifier: Any = None
    service_tier: Any = None
    store: Any = None


class CompletionRequest(Generation):
    prompt: _Texts = Field(min_length=1, max_length=MOST_CHOICES)
    max_tokens: _Count | None = None
    logprobs: _Alternatives | None = None
    echo: bool = False
    best_of: int = 1
    suffix: str = ""


class EmbeddingRequest(Request):
    input: _Texts = Field(min_length=1, max_length=2048)
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: _Length | None = None


_Request = TypeVar("_Request", bound=Request)


def parse(kind: type[_Request], body: bytes) -> _Request:
    try:
        given = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise Refusal(400, f"the body isn't JSON in UTF-8: {error}") from None
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
    reasons = {
        "missing": ("is required", "missing_required_parameter"),
        "extra_forbidden": ("isn't supported; leave it out", "unsupported_parameter"),
        "none_required": ("isn't supported; leave it out", "unsupported_parameter"),
        "model_type": ("should be a JSON object", "invalid_type"),
    }
    message, code = reasons.get(fault["type"], (fault["msg"].removeprefix("Input "), "invalid_value"))
    param = _path(given, fault["loc"], missing=fault["type"] == "missing")
    raise Refusal(400, message if param else f"the body {message}", param or None, code)


def _path(given: Any, steps: tuple[int | str, ...], missing: bool) -> str:
    """Returns a name such as messages[0].role. pydantic's steps also name what the request doesn't hold."""
    while steps:
        try:
            functools.reduce(operator.getitem, steps[:-1] if missing else steps, given)
            break
        except (LookupError, TypeError):
            steps = steps[:-1]
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in steps).removeprefix(".")
