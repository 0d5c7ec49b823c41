"""Chat templates and streamed text, with a tokenizer of Llama's kind: byte fallback and leading spaces."""

import itertools
import json

import pytest

from ort_cl.text.streaming import decode_stream, until_stop
from ort_cl.text.tokenizer import Tokenizer

PIECES = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a", "▁b"]
ID = {piece: i for i, piece in enumerate(PIECES)}
HELLO = [{"role": "user", "content": "a"}]


def make_tokenizer(folder, **config):
    special = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    start, text = {"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": ID[token], "content": token, **special} for token in PIECES[:3]],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False},
        "model": {"type": "BPE", "vocab": ID, "merges": ["▁ a", "▁ b"], "unk_token": "<unk>", "byte_fallback": True},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, text],
            "pair": [start, text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(description), encoding="utf-8-sig")
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    return Tokenizer(folder / "onnx" / "model.onnx")


def test_tokens_that_only_the_config_adds(tmp_path, caplog):
    added = {len(ID) + 1: {"content": "<end>", "special": True}, len(ID): {"content": "<think>"}, 4: {"content": "ab"}}
    tokenizer = make_tokenizer(tmp_path, added_tokens_decoder=added)
    ids = tokenizer.encode("<end><think>")
    assert (ids, tokenizer.decode(ids)) == ([1, len(ID) + 1, len(ID)], "<think>")
    assert "'ab' the id 4" in caplog.text


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("a b a", ["a", " b", " a"]),
        ("a 日本🙂 b", ["a", " ", "日", "本", "🙂", " b"]),
        ("a  b", ["a", " ", " b"]),
    ],
)
def test_streams_whole_characters_and_keeps_spaces(tmp_path, text, pieces):
    tokenizer = make_tokenizer(tmp_path)
    assert list(decode_stream(tokenizer.decode, tokenizer.encode(text))) == pieces


@pytest.mark.parametrize(
    ("context", "tokens", "text"),
    [
        (["▁a"], ["▁b"], " b"),
        ([], ["▁a", "</s>", "▁b"], "a b"),
        ([], ["▁a", "<0xE6>"], "a\ufffd"),
        ([], ["<0xC3>", "<0xA9>", "<0xFF>", "▁b"], "é\ufffd b"),
    ],
)
def test_streams_at_the_edges(tmp_path, context, tokens, text):
    decode = make_tokenizer(tmp_path).decode
    assert "".join(decode_stream(decode, [ID[t] for t in tokens], [ID[t] for t in context])) == text


def test_stray_bytes_arent_held_for_ever(tmp_path):
    pieces = decode_stream(make_tokenizer(tmp_path).decode, itertools.repeat(ID["<0xFF>"], 1000))
    first = next(pieces)
    assert len(first) < 20
    assert first + "".join(pieces) == "\ufffd" * 1000


@pytest.mark.parametrize(
    ("pieces", "stops", "shown"),
    [
        (["one", " two"], [], ["one", " two"]),
        (["one E", "N", "D two"], ["END"], ["one "]),
        (["one E", "Nd"], ["END"], ["one ", "ENd"]),
        (["one EN"], ["END"], ["one ", "EN"]),
        (["a.b!"], ["!", "."], ["a"]),
        (["abc"], ["abc", "b"], ["a"]),
        (["aa", "ab"], ["aab"], ["a"]),
    ],
)
def test_stop_strings(pieces, stops, shown):
    assert list(until_stop(pieces, stops)) == shown


def test_the_start_token_appears_once(tmp_path):
    template = "{{ bos_token }}{% for m in messages %}\n{{ m.content }}\n  {% endfor %}"
    tokenizer = make_tokenizer(tmp_path, chat_template=template, bos_token={"content": "<s>"})
    assert tokenizer.encode("a") == [ID["<s>"], ID["▁a"]]
    assert tokenizer.encode(HELLO) == [ID["<s>"], ID["a"], ID["<0x0A>"]]


@pytest.mark.parametrize(
    ("template", "messages", "message"),
    [
        (None, HELLO, "has no chat template"),
        ("{{ raise_exception('roles must alternate') }}", HELLO, "roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", HELLO, "unsafe"),
        ("{{ messages.clear() }}", HELLO, "unsafe"),
        ("{% for %}", HELLO, "line 1 of the chat template"),
        ("text", ["a"], "message 0: got 'a'"),
    ],
)
def test_template_errors(tmp_path, template, messages, message):
    with pytest.raises(ValueError, match=message):
        make_tokenizer(tmp_path, chat_template=template).encode(messages)


CONVERSATION = [
    {"role": role, "content": text}
    for role, text in [("system", "Be brief."), ("user", "a"), ("assistant", "b"), ("user", "{{ 日本 }} <b>")]
]
# Templates in the manner of the models' own: slices, loop variables, and whitespace that the settings must trim.
LLAMA_2 = """{% set system = '<<SYS>>\\n' + messages[0]['content'] + '\\n<</SYS>>\\n\\n' %}
{% for message in messages[1:] %}
  {% if loop.index0 % 2 == 0 %}
    {{- bos_token + '[INST] ' + ((system if loop.first else '') + message['content']).strip() + ' [/INST]' -}}
  {% else %}
    {{- ' ' + message['content'].strip() + ' ' + eos_token -}}
  {% endif %}
{% endfor %}"""
QWEN = """{%- if tools %}{{ tools | tojson }}{% endif %}
{%- for message in messages if not message.tool_calls %}
    {{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


def test_llama_2s_prompt_format(tmp_path):
    tokenizer = make_tokenizer(tmp_path, chat_template=LLAMA_2, bos_token="<s>", eos_token={"content": "</s>"})
    assert tokenizer.render(CONVERSATION) == (
        "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\na [/INST] b </s><s>[INST] {{ 日本 }} <b> [/INST]"
    )
    assert [token for token in tokenizer.encode(CONVERSATION) if token < 3] == [ID["<s>"], ID["</s>"], ID["<s>"]]


def test_qwens_prompt_format(tmp_path):
    assert make_tokenizer(tmp_path, chat_template=QWEN, bos_token=None).render(CONVERSATION) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n"
        "<|im_start|>user\n{{ 日本 }} <b><|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_real_chat_template(smollm2):
    assert Tokenizer(smollm2 / "model.onnx").render([{"role": "system", "content": "Be brief."}, *HELLO]) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    )


TOOLS = [{"type": "function", "function": {"name": "météo"}}]


@pytest.mark.parametrize(
    ("template", "keywords", "text"),
    [
        ("<{% generation %}\n{{ messages[0].content }}{%- endgeneration %}>", {}, "<a>"),
        ("{% for part in messages[0].content %}{{ part.text }}{% endfor %}", {}, "a"),
        ("{{ tools is not none }} {{ documents is none }}", {}, "False True"),
        ("{{ tools[0].function | tojson }}", {"tools": TOOLS}, '{"name": "météo"}'),
        ("{{ enable_thinking is false }}", {"chat_template_kwargs": {"enable_thinking": False}}, "True"),
        ([{"name": "default", "template": ""}, {"name": "tool_use", "template": "tools"}], {"tools": TOOLS}, "tools"),
    ],
)
def test_renders_as_transformers_does(tmp_path, template, keywords, text):
    tokenizer = make_tokenizer(tmp_path, chat_template=template)
    assert tokenizer.render(HELLO, **keywords) == text
    assert tokenizer.encode(HELLO, **keywords) == tokenizer.encode(text)[1:]


@pytest.mark.parametrize(("prompt", "message"), [(HELLO, "no place for tools"), ("a", "give messages")])
@pytest.mark.parametrize("template", ["{{ messages }}", "{{ xml_tools }}"])
def test_tools_are_never_ignored(tmp_path, template, prompt, message):
    with pytest.raises(ValueError, match=message):
        make_tokenizer(tmp_path, chat_template=template).encode(prompt, TOOLS)


ALL = "{% for m in messages %}<{{ m.role[0] }} {{ m.content | replace('/no_think', '') }}>{% endfor %}"
FIRST_SYSTEM = "{% for m in messages if m.role != 'system' or m == messages[0] %}<{{ m.content }}>{% endfor %}"
# As Mistral Nemo's, which writes the system's text only into a user's message that comes last.
WITH_THE_LAST = (
    "{% for m in messages if m.role != 'system' %}"
    "<{{ messages[0].content + '+' if loop.last and m.role == 'user' }}{{ m.content }}>{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "conversation", "text"),
    [
        (ALL, "system:A/no_think user:q", "<s A><u q>"),
        (ALL, "system:/no_think user:q", "<s ><u q>"),
        (WITH_THE_LAST, "system:A user:q", "<A+q>"),
        (WITH_THE_LAST, "system:A user:q assistant:c tool:r", "<A\n\nq><c><r>"),
        (FIRST_SYSTEM, "system:A system:B system:C user:q", "<A><B\n\nC\n\nq>"),
        (FIRST_SYSTEM, "user:B assistant:c system:B user:r", "<B><c><B\n\nr>"),
        (FIRST_SYSTEM, "user:q assistant:c user:r system:B", "<q><c><B\n\nr>"),
    ],
)
def test_a_system_message_is_never_dropped(tmp_path, template, conversation, text):
    messages = [dict(zip(("role", "content"), turn.split(":"), strict=True)) for turn in conversation.split()]
    assert make_tokenizer(tmp_path, chat_template=template).render(messages) == text


def test_a_dropped_system_message_needs_a_user(tmp_path):
    with pytest.raises(ValueError, match="message 0: the chat template drops it"):
        make_tokenizer(tmp_path, chat_template=WITH_THE_LAST).render([{"role": "system", "content": "A"}])


@pytest.mark.parametrize(("stop", "text"), [("<s>", "a"), (["x", "<s>b"], "a"), ("x", "ab")])
def test_a_stop_string_may_hold_a_special_token(tmp_path, stop, text):
    tokens = [ID[piece] for piece in ("a", "<unk>", "<s>", "b")]
    assert "".join(make_tokenizer(tmp_path).stream(tokens, HELLO, [], stop)) == text
