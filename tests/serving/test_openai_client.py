"""OpenAI's own client and its agent library, against a real model."""

import json
from concurrent.futures import ThreadPoolExecutor

import agents
import jsonschema
import numpy as np
import openai
import pydantic
import pytest

from servers import Server

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
GREEDY = {"temperature": 0, "max_tokens": 12}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def tool(name, **properties):
    return {"type": "function", "function": {"name": name, "parameters": record(**properties)}}


def fitting(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


CITY = {"enum": ["Paris", "Zürich", "東京"]}
TOOLS = [tool("get_weather", city=CITY), tool("get_time", utc={"type": "boolean"})]


@pytest.fixture(scope="module")
def server(smollm2):
    with Server(smollm2, "--precision", "fp32", "--context-length", 512, key="secret") as started:
        yield started


def test_a_chat_whole_streamed_and_in_parts(server):
    assert [model.id for model in server.client.models.list()] == [server.client.models.retrieve("m").id] == ["m"]
    whole = server.chat(FRANCE, **GREEDY)
    assert whole.choices[0].message.content == "The capital of France is Paris."
    assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == ("stop", 7)

    parts = [{"role": "user", "content": [{"type": "text", "text": FRANCE[0]["content"]}]}]
    *chunks, last = server.chat(parts, stream=True, stream_options={"include_usage": True}, **GREEDY)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert last.usage.prompt_tokens_details.cached_tokens == (whole.usage.prompt_tokens - 1) // 16 * 16 > 0


@pytest.mark.parametrize(
    ("fields", "text", "reason"),
    [
        ({"stop": ["ce i", "Paris"]}, "The capital of Fran", "stop"),
        ({"max_completion_tokens": 2}, "The capital", "length"),
        ({"temperature": 2, "top_p": 0}, "The capital of France is Paris.", "stop"),
    ],
)
def test_endings(server, fields, text, reason):
    [choice] = server.chat(FRANCE, **GREEDY | fields).choices
    assert (choice.message.content, choice.finish_reason) == (text, reason)


def test_choices_and_seeds(server):
    def texts(seed):
        answer = server.chat(n=3, seed=seed, temperature=2, max_tokens=3)
        assert [choice.index for choice in answer.choices] == [0, 1, 2]
        return [choice.message.content for choice in answer.choices]

    first = texts(-1)
    assert len(set(first)) == 3
    assert texts(-1) == first != texts(2)


def test_logprobs(server):
    [choice] = server.chat(FRANCE, logprobs=True, top_logprobs=3, **GREEDY).choices
    entries = choice.logprobs.content
    assert bytes(byte for entry in entries for byte in entry.bytes).decode() == choice.message.content
    for entry in entries:
        assert (entry.token, entry.logprob) == (entry.top_logprobs[0].token, entry.top_logprobs[0].logprob)
        assert len(entry.top_logprobs) == 3
        assert 0.3 < sum(np.exp(other.logprob) for other in entry.top_logprobs) <= 1.001
    chunks = server.chat(FRANCE, logprobs=True, stream=True, **GREEDY)
    streamed = [entry for chunk in chunks if chunk.choices[0].logprobs for entry in chunk.choices[0].logprobs.content]
    assert [entry.token for entry in streamed] == [entry.token for entry in entries]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the client's, about this route
def test_completions_biases_and_penalties(server):
    def complete(prompt, **fields):
        return server.client.completions.create(model="m", prompt=prompt, temperature=0, max_tokens=4, **fields)

    answer = complete(["1, 2, 3,", "a, b, c,"], logprobs=1)
    assert [choice.text for choice in answer.choices] == [" 4, ", " d, e,"]
    assert answer.choices[1].logprobs.tokens == [" d", ",", " e", ","]
    assert answer.choices[1].logprobs.text_offset == [8, 10, 11, 13]
    assert complete("a, b, c,", echo=True, stop=",").choices[0].text == "a, b, c, d"
    assert complete([504, 3575], logit_bias={"28": 100}).choices[0].text == ",,,,"

    def repeats(**fields):
        return complete("a, b, c,", logit_bias={"28": -1, "30": 0}, **fields).choices[0].text

    assert repeats() == " d, e," != repeats(presence_penalty=2, frequency_penalty=2)


def test_a_schema_from_a_class(server):
    class Answer(pydantic.BaseModel):
        capital: str
        is_large: bool

    parsed = server.client.chat.completions.parse(model="m", messages=FRANCE, response_format=Answer, temperature=0)
    assert "Paris" in parsed.choices[0].message.parsed.capital


SHORT = {"type": "string", "maxLength": 6}
SCHEMAS = [
    record(größe={"type": "integer", "minimum": -5, "maximum": 300}, 名前=SHORT),
    record(a=record(b=record(c=CITY))),
    {"type": "array", "items": {"enum": [1, "🙂", None, True]}, "minItems": 2, "maxItems": 4},
    {"type": "array", "items": record(n={"type": "number", "minimum": 0, "maximum": 1}), "maxItems": 2},
    record(**{'q"\\': {"anyOf": [{"type": "null"}, SHORT]}}),
    record(code={"type": "string", "pattern": "^[A-Z]{2}-[0-9]{2}$"}),
    record(next={"anyOf": [{"type": "null"}, {"$ref": "#"}]}),
    {"$defs": {"city": CITY}, "type": "array", "prefixItems": [{"$ref": "#/$defs/city"}, {"const": 7}], "items": False},
    record(day={"type": "string", "format": "date"}),
    {"type": "object", "additionalProperties": {"type": "boolean"}},
]


def test_fifty_sampled_answers_fit_their_schemas(server):
    def ask(seed):
        return server.chat(n=5, seed=seed, temperature=1, max_tokens=24, response_format=fitting(SCHEMAS[seed])).choices

    with ThreadPoolExecutor(len(SCHEMAS)) as pool:
        answers = [
            (schema, each) for schema, own in zip(SCHEMAS, pool.map(ask, range(10)), strict=True) for each in own
        ]
    ended = [(schema, choice) for schema, choice in answers if choice.finish_reason != "length"]
    assert len(answers) == 50
    assert len(ended) >= 30
    for schema, choice in ended:
        jsonschema.validate(json.loads(choice.message.content), schema, format_checker=jsonschema.FormatChecker())


def test_a_required_call_whole_and_streamed(server):
    messages = [{"role": "user", "content": "Weather in Paris?"}]
    named = {"type": "function", "function": {"name": "get_weather"}}
    fields = {"model": "m", "messages": messages, "tools": TOOLS, "tool_choice": named, "temperature": 0}
    [whole] = server.chat(**fields).choices
    with server.client.chat.completions.stream(**fields) as stream:
        [streamed] = stream.get_final_completion().choices
    for choice in (whole, streamed):
        [call] = choice.message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})
        assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
    [choice] = server.chat(FRANCE, tools=TOOLS, tool_choice="none", **GREEDY).choices
    assert (choice.message.tool_calls, choice.message.content) == (None, "The capital of France is Paris.")


def test_an_agent_calls_a_tool_and_uses_its_result(server):
    agents.set_tracing_disabled(True)  # or it would send its traces to OpenAI
    asked = []

    @agents.function_tool
    def get_temperature(city: str) -> str:
        asked.append(city)
        return "It is 23 degrees in Paris."

    model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=server.url, api_key="secret"))
    settings = agents.ModelSettings(tool_choice="required", parallel_tool_calls=False, temperature=0, max_tokens=32)
    agent = agents.Agent("forecaster", model=model, model_settings=settings, tools=[get_temperature])
    result = agents.Runner.run_sync(agent, "What is the temperature in Paris?")
    assert asked[0] == "Paris"
    assert "23" in result.final_output


def test_errors_have_the_clients_types(server):
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.NotFoundError, match="gpt-4") as absent:
        server.chat(model="gpt-4")
    with pytest.raises(openai.BadRequestError, match="512 tokens") as long:
        server.chat([{"role": "user", "content": "a " * 600}], stream=True)
    assert (absent.value.code, long.value.code) == ("model_not_found", "context_length_exceeded")
    assert server.ask(path="/health", Authorization="")[0] == 200
    assert server.ask(path="/metrics", Authorization="")[0] == 401
    assert server.metric("ort_cl_completion_tokens_total") > 0
    assert "France" not in server.log
