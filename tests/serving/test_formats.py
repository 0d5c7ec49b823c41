"""Each family's reasoning and tool calls: reading them, enforcing them, and giving them back to its template."""

import itertools
import json
from dataclasses import replace

import jsonschema
import pytest
from starlette.testclient import TestClient

import ort_cl
from ort_cl.serve import create_app, fields, formats
from ort_cl.serve.formats import Expected
from ort_cl.serve.prompts import Prompter
from ort_cl.text.streaming import decode_stream
from tiny_checkpoint import write_checkpoint

PARIS, ROME = ("get_weather", '{"city": "Paris"}'), ("get_weather", '{"city": "Rome"}')
AWKWARD = r'{"a": {"b": ["} \" \\", "</tool_call>[TOOL_CALLS]<|call|>"]}}'
NAMES = dict.fromkeys(["get_weather", "get_github_readme"], "")
THOUGHT = (
    "好的\uff0c用户问的是上海当前的天气。我需要调用get_current_weather这个工具\uff0c参数是location\uff0c也就是上海。"
)
ANALYSIS = 'The user asks: "What is the weather in Paris?" We need to call the get_weather function with city="Paris".'

# Output of the models themselves, as their users have published it, and what it holds: reasoning, content and calls.
# Qwen3's reasoning is shortened.
RECORDED = [
    (
        "qwen",
        f'<think>\n{THOUGHT}\n</think>\n\n<tool_call>\n{{"name": "get_current_weather", '
        '"arguments": {"location": "上海"}}\n</tool_call>',
        (THOUGHT, "", [("get_current_weather", '{"location": "上海"}')]),
    ),
    (
        "llama3",
        '\n\n<|python_tag|>{"type": "function", "name": "get_github_readme", '
        '"parameters": {"repository": "pharia-kernel"}}',
        ("", "", [("get_github_readme", '{"repository": "pharia-kernel"}')]),
    ),
    (
        "mistral",
        '[TOOL_CALLS] [{"name": "get_current_temperature", "arguments": {"location": "Paris"}}]',
        ("", "", [("get_current_temperature", '{"location": "Paris"}')]),
    ),
    (
        "gpt-oss",
        f"<|channel|>analysis<|message|>{ANALYSIS}<|end|><|start|>assistant<|channel|>commentary "
        'to=functions.get_weather <|constrain|>json<|message|>{"city":"Paris"}<|call|>',
        (ANALYSIS, "", [("get_weather", '{"city":"Paris"}')]),
    ),
    (
        "gpt-oss",
        "<|channel|>analysis<|message|>Need answer: Paris.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>The capital of France is Paris.<|return|>",
        ("Need answer: Paris.", "The capital of France is Paris.", []),
    ),
]


def call(name, arguments, key="arguments"):
    return f'{{"name": "{name}", "{key}": {arguments}}}'


def tagged(*calls):
    return "\n".join(f"<tool_call>\n{call(*each)}\n</tool_call>" for each in calls)


# Variations, and mistakes, written for this test.
WRITTEN = [
    ("qwen", f"One moment.\n\n{tagged(PARIS, ('f', AWKWARD))}", ("", "One moment.", [PARIS, ("f", AWKWARD)])),
    ("qwen", '<tool_call>{"arguments": {"city": "Rome"}, "name": "get_weather"}</tool_call>', ("", "", [ROME])),
    ("qwen", f'<tool_call>[{call(*PARIS)}, {{"name": "f"}}]</tool_call>', ("", "", [PARIS, ("f", "{}")])),
    ("qwen", "Use <tool_call> {tags} or <think>.\n", ("", "Use <tool_call> {tags} or <think>.\n", [])),
    ("qwen", '<tool_call>\n{"name": "f", "arguments": {"a', ("", "", [("f", '{"a')])),
    ("qwen", tagged(PARIS)[:-3], ("", "", [PARIS])),
    ("qwen", tagged(PARIS, ROME).replace("}}", "}", 1), ("", "", [PARIS, ROME])),
    ("qwen", f"<tool_call>{call(*PARIS, 'args')}", ("", f"<tool_call>{call(*PARIS, 'args')}", [])),
    ("llama3", '{"name": "get_weather", "about": 1} it is', ("", '{"name": "get_weather", "about": 1} it is', [])),
    ("mistral", f'[TOOL_CALLS][{call(*PARIS)[:-1]}, "id": "}}"}}, {call(*ROME)}]', ("", "", [PARIS, ROME])),
    ("qwen", "<think>\n\n</think>\n\n a < b", ("", "a < b", [])),
    ("llama3", f"{call(*PARIS, 'parameters')}; {call(*ROME, 'parameters')}", ("", "", [PARIS, ROME])),
    ("llama3", ' {"name": "Ann", "parameters": {}} is JSON', ("", ' {"name": "Ann", "parameters": {}} is JSON', [])),
    ("llama3", "[1] {a}", ("", "[1] {a}", [])),
    ("llama3", f"Sure.<|python_tag|>{call(*PARIS, 'parameters')}", ("", "Sure.", [PARIS])),
    ("mistral", f"[TOOL_CALLS][{call(*PARIS)}, {call('f', AWKWARD)}]\n\nDone", ("", "Done", [PARIS, ("f", AWKWARD)])),
    (
        "mistral",
        f"Wait.[TOOL_CALLS]get_weather[ARGS]{PARIS[1]}[TOOL_CALLS]get_weather[CALL_ID]abcdef123[ARGS]{ROME[1]}",
        ("", "Wait.", [PARIS, ROME]),
    ),
    (
        "gpt-oss",
        "<|channel|>commentary<|message|>Wait.<|end|>"
        f"<|start|>assistant to=functions.f<|channel|>commentary json<|message|>{AWKWARD}",
        ("", "Wait.", [("f", AWKWARD)]),
    ),
]


def joined(deltas):
    texts, calls = {"reasoning": "", "content": ""}, []
    for kind, text in deltas:
        if kind == "call":
            calls.append((text, ""))
        elif kind == "arguments":
            calls[-1] = (calls[-1][0], calls[-1][1] + text)
        else:
            texts[kind] += text
    return texts["reasoning"], texts["content"], calls


def check_every_split(name, text, want, **changes):
    expected = replace(Expected(NAMES, thinking=("<think>", "</think>")), **changes)
    for pieces in [list(text), *([text[:at], text[at:]] for at in range(len(text) + 1))]:
        assert joined(formats.by_name(name, "").read(pieces, expected)) == want, pieces


@pytest.mark.parametrize(("name", "text", "want"), RECORDED + WRITTEN)
def test_output_split_at_every_position(name, text, want):
    check_every_split(name, text, want)


@pytest.mark.parametrize(
    ("changes", "text", "want"),
    [
        ({"is_thinking": True}, "Hm.\n</think>\nYes", ("Hm.", "Yes", [])),
        ({"stop": ["."]}, "<think>Hm. No.</think>Yes. No", ("Hm. No.", "Yes", [])),
        ({"parallel": False}, tagged(PARIS, ROME), ("", "", [PARIS])),
        (
            {"types": {"f": {"a": ["string"]}}},
            "<tool_call>\n<function=f>\n<parameter=a>\n1\n\n</parameter>\n<parameter=b>\n[1]\n</parameter>\n"
            "<parameter=c>\nTrue\n</parameter>\n</function>\n</tool_call>",
            ("", "", [("f", '{"a": "1\\n", "b": [1], "c": true}')]),
        ),
        ({"tools": {}}, tagged(PARIS), ("", tagged(PARIS), [])),
        ({"content": "any"}, '["<tool_call>{}"]', ("", '["<tool_call>{}"]', [])),
    ],
)
def test_what_the_request_expects(changes, text, want):
    check_every_split("qwen", text, want, **changes)


def test_arguments_stream_as_they_come():
    pieces = iter(tagged(PARIS))
    deltas = formats.Qwen().read(pieces, Expected(NAMES))
    assert [text for _, text in itertools.islice(deltas, 3)] == ["get_weather", "{", '"']
    assert "".join(pieces).startswith("city")


# Each family's special tokens, and a template that makes its demands and has the signs by which it is known.
EACH = "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
ARGUMENT, END = "{{ c.function.arguments.city }}", "{% endfor %}{% endfor %}"
SINGLE = "{% if loop.length > 1 %}{{ raise_exception('one call') }}{% endif %}"
NINE = "{% if c.id | length != 9 %}{{ raise_exception('nine') }}{% endif %}"
FAMILIES = {
    "qwen": (["<tool_call>", "</tool_call>", "<think>", "</think>"], f"{EACH}<tool_call>{ARGUMENT}{END}"),
    "qwen as text": ([], f"{EACH}<tool_call>{ARGUMENT}{END}{{# </think> #}}"),
    "llama3": (["<|python_tag|>"], f'{EACH}{SINGLE}ipython "parameters"{ARGUMENT}{END}'),
    "mistral": (["[TOOL_CALLS]"], f"{EACH}{NINE}[TOOL_CALLS]{ARGUMENT}{END}"),
    "mistral later": (["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"], f"{EACH}[TOOL_CALLS][ARGS]{ARGUMENT}{END}"),
    "gpt-oss": (formats.Harmony.markers, f"{EACH}{SINGLE}<|channel|>{ARGUMENT}{END}"),
}
# What each may say when it is free to choose, and when it makes a call.
SAID = {
    "qwen": (f"<think>\nHm\n</think>\n\nWait.\n{tagged(PARIS, ROME)}", "Hi <b>"),
    "qwen as text": (f"<think>\nHm\n</think>\n\nWait.\n{tagged(PARIS, ROME)}", "Hi <b>"),
    "llama3": (f"<|python_tag|>{call(*PARIS, 'parameters')}", "Hi {b}"),
    "mistral": (f"[TOOL_CALLS] [{call(*PARIS)}, {call(*ROME)}]", "Hi [b]"),
    "mistral later": (f"[THINK]Hm[/THINK][TOOL_CALLS]get_weather[ARGS]{PARIS[1]}", "Hi"),
    "gpt-oss": (RECORDED[3][1].replace(':"', ': "').removesuffix("<|call|>"), "<|channel|>final<|message|>Hi"),
}
CITY = {"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"], "additionalProperties": False}
ASKED = {
    "messages": [{"role": "user", "content": "Hi"}],
    "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": CITY, "strict": True}}],
}


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, random_model):
    folder, (markers, template) = random_model(vocab_size=272, eos_token_id=256), FAMILIES[request.param]
    vocabulary = {token: i for i, token in enumerate([*(f"<0x{byte:02X}>" for byte in range(256)), "</s>", *markers])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": vocabulary[token], "content": token, **flags} for token in ["</s>", *markers]],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))
    (folder / "chat_template.jinja").write_text(template)
    with ort_cl.Generator(folder) as generator:
        yield request.param, generator


def test_a_strict_tools_grammar_admits_the_familys_output_and_no_wrong_call(family):
    name, generator = family
    prompter = Prompter(generator)
    prompt = prompter.prompt(fields.parse(fields.ChatRequest, json.dumps(ASKED).encode()))

    def follow(text):
        guide, ids = generator.vocabulary.guide(None, None, prompt.grammar), generator.tokenizer.encode(text)
        for token in ids:
            guide.advance(token)
        assert guide.mask()[256 // 8] & 1, "it may end"
        return joined(prompter.format.read(decode_stream(prompter.decoder(()), ids), prompt.expected))

    calling, prose = SAID[name]
    assert prompter.tool_format == name.split()[0]
    assert follow(calling)[2][0] == PARIS
    assert follow(prose)[1].startswith("Hi")
    with pytest.raises(ort_cl.errors.InvalidArgument):
        follow(calling.replace('"Paris"}', '"Oslo"}'))


def test_random_weights_make_a_required_call_and_then_fit_a_schema(family):
    _, generator = family
    client = TestClient(create_app(generator, "m"), "http://localhost", client=("127.0.0.1", 1))
    # Special tokens end any reasoning soon.
    settings = {"temperature": 1, "seed": 0, "max_tokens": 400, "logit_bias": dict.fromkeys(range(256, 264), 5)}
    settings["logit_bias"][ord("<")] = -100

    def answer(**request):
        response = client.post("/v1/chat/completions", json=ASKED | settings | request)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]

    choice = answer(tool_choice="required", parallel_tool_calls=False)
    [made] = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], made["function"]["name"]) == ("tool_calls", "get_weather")
    jsonschema.validate(json.loads(made["function"]["arguments"]), CITY)

    calls = [made, made | {"id": "another"}]
    results = [{"role": "tool", "tool_call_id": each["id"], "content": "Warm"} for each in calls]
    messages = [*ASKED["messages"], choice["message"] | {"tool_calls": calls}, *results]
    wanted = {"type": "json_schema", "json_schema": {"schema": {"const": ["<think>", "é"]}}}
    choice = answer(messages=messages, tool_choice="none", response_format=wanted)
    assert json.loads(choice["message"]["content"]) == ["<think>", "é"]


@pytest.mark.parametrize("variable", ["tools", "xml_tools"])
def test_tools_and_calls_reach_a_template_that_would_drop_them(tmp_path, variable):
    template = "{{ " + variable + " }}<tool_call>{% for m in messages %}{{ m.content }}{% endfor %}"
    write_checkpoint(folder := tmp_path / "model")
    (folder / "chat_template.jinja").write_text(template)
    made = {"id": "1", "function": {"name": "earlier", "arguments": '{"city": "Oslo"}'}}
    messages = [*ASKED["messages"], {"role": "assistant", "tool_calls": [made]}]
    request = fields.parse(fields.ChatRequest, json.dumps(ASKED | {"messages": messages}).encode())
    with ort_cl.Generator(folder) as generator:
        text = generator.tokenizer.decode(Prompter(generator).prompt(request).ids)
    assert "get_weather" in text
    assert '<tool_call>\n{"name": "earlier", "arguments": {"city": "Oslo"}}\n</tool_call>' in text


def test_calls_reach_the_template_for_prompts_without_tools(tmp_path):
    write_checkpoint(folder := tmp_path / "model")
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text(FAMILIES["qwen"][1])
    messages = [*ASKED["messages"], {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "earlier"}}]}]
    request = fields.parse(fields.ChatRequest, json.dumps({"messages": messages}).encode())
    with ort_cl.Generator(folder) as generator:
        assert "earlier" in generator.tokenizer.decode(Prompter(generator).prompt(request).ids)


def test_a_tool_with_empty_parameters_gets_no_arguments(tmp_path):
    write_checkpoint(folder := tmp_path / "model")
    tools = [{"type": "function", "function": {"name": "now", "parameters": {}}}]
    request = ASKED | {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 99}
    with ort_cl.Generator(folder) as generator:
        client = TestClient(create_app(generator, "m"), "http://localhost", client=("127.0.0.1", 1))
        response = client.post("/v1/chat/completions", json=request | {"logit_bias": {ord('"'): 100}})
    [made] = response.json()["choices"][0]["message"]["tool_calls"]
    assert made["function"] == {"name": "now", "arguments": "{}"}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    write_checkpoint(folder := tmp_path_factory.mktemp("prompts") / "model")
    with ort_cl.Generator(folder) as generator:
        yield generator


def prompt_for(generator, **request):
    body = json.dumps({"messages": ASKED["messages"]} | request).encode()
    return Prompter(generator).prompt(fields.parse(fields.ChatRequest, body))


@pytest.mark.parametrize(
    ("schema", "written", "want"),
    [
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "None", None),
        ({"type": ["string", "null"]}, "7", "7"),
        ({"type": "string"}, "null", "null"),
        ({"$ref": "#/$defs/year"}, "2024", "2024"),
        ({"oneOf": [{"enum": ["3.10"]}, {"$ref": "#/properties/a"}]}, "3.10", "3.10"),
        ({"enum": [3.5]}, "3.5", 3.5),
        ({}, r'"\ud83d"', r'"\ud83d"'),
    ],
)
def test_a_tagged_argument_has_its_schemas_type(tiny, schema, written, want):
    parameters = {"properties": {"a": schema}, "$defs": {"year": {"const": "2024"}}}
    prompt = prompt_for(tiny, tools=[{"type": "function", "function": {"name": "f", "parameters": parameters}}])
    text = f"<tool_call>\n<function=f>\n<parameter=a>\n{written}\n</parameter>\n</function>\n</tool_call>"
    assert joined(formats.Qwen().read([text], prompt.expected))[2] == [("f", json.dumps({"a": want}))]


def test_a_schemas_descriptions_reach_the_model(tiny):
    def text(**wanted):
        prompt = prompt_for(tiny, response_format={"type": "json_schema", "json_schema": wanted})
        return tiny.tokenizer.decode(prompt.ids)

    assert "In French" in text(schema={"items": {"properties": {"a": {"description": "In French"}}}})
    assert "A cat" in text(schema={"description": "In French"}, description="A cat")
    assert text(schema={"properties": {"description": {}}}) == tiny.tokenizer.decode(prompt_for(tiny).ids)


def test_half_a_character_in_an_earlier_call_stays_text(tiny):
    made = {"id": "1", "function": {"name": "f", "arguments": r'{"a": "\ud83d"}'}}
    prompt = prompt_for(tiny, messages=[*ASKED["messages"], {"role": "assistant", "tool_calls": [made]}])
    assert "ud83d" in tiny.tokenizer.decode(prompt.ids)
