"""Answers that follow a JSON schema or a regular expression."""

import json
import re

import pytest

import ort_cl
from command import ort_cl_command
from tiny_checkpoint import write_checkpoint

SCHEMA = {"type": "array", "items": {"enum": ["é", 7]}, "minItems": 2, "maxItems": 2}


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    write_checkpoint(folder := tmp_path_factory.mktemp("grammars") / "model")
    with ort_cl.Generator(folder) as loaded:
        yield loaded


def test_sampled_answers_fit(generator):
    answer = generator.stream("a", json_schema=SCHEMA, temperature=1, seed=0)
    assert json.loads("".join(answer)) in [[a, b] for a in ("é", 7) for b in ("é", 7)]
    assert answer.finish_reason == "stop"
    # Each goes on though the others aren't being read.
    answers = generator.answers(["a"] * 3, regex="[a-z]{4}/日", temperature=1, seed=0)
    texts = {"".join(answer) for answer in reversed(answers)}
    assert len(texts) == 3
    assert all(re.fullmatch("[a-z]{4}/日", text) for text in texts)
    cut = generator.stream("a", 3, regex="b{9}")
    assert ("".join(cut), cut.finish_reason) == ("bbb", "length")


def admits(generator, schema, value):
    """Whether the grammar follows an object to its end. Each byte is a token."""
    guide = generator.vocabulary.guide(schema, None, None)
    try:
        return not all(map(guide.advance, json.dumps(value).encode()))
    except ort_cl.errors.InvalidArgument:
        return False


def closed(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


INTEGER, TAGGED = {"type": "integer"}, [closed(tag={"const": "a"}), closed(tag={"const": "b"}, n={"type": "integer"})]


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"propertyNames": {"type": "string"}, "additionalProperties": INTEGER}, [{"a": 1}], [{"a": "b"}]),
        (closed(a={"type": "string", "format": "path"}), [{"a": "/b"}], [{"a": 1}]),
        (closed(format={"const": {"format": "path"}}), [{"format": {"format": "path"}}], [{"format": {}}]),
        (closed(a={"type": "string", "format": "ipv4"}), [{"a": "1.2.3.4"}], [{"a": "b"}]),
        (closed(a={"anyOf": [{"not": {}}, INTEGER]}), [{"a": 1}, {}], [{"a": None}]),
        (closed(a=INTEGER | {"minimum": -(2**63), "maximum": 2**63 - 1}), [{"a": 2**62 + 1}], [{"a": 2**63}]),
        (closed(a=INTEGER | {"maximum": 2**60 - 1}), [{"a": 2**59 + 1}], [{"a": 2**60}]),
        (closed(a=INTEGER | {"minimum": 2**60 + 1, "maximum": 2**62}), [{"a": 2**61 + 1}], [{"a": 2**60}]),
        (closed(a=INTEGER | {"minimum": 0, "exclusiveMinimum": True}), [{"a": 1}], [{"a": 0}]),
        ({"oneOf": TAGGED, "discriminator": {"propertyName": "tag"}}, [{"tag": "b", "n": 1}], [{"tag": "a", "n": 1}]),
        # A model that begins with the key that matters most can still give the others.
        (closed("b", a=INTEGER, b=INTEGER), [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"b": 2}], [{"a": 1}]),
        (closed(a=INTEGER, b={"$ref": "#/properties/a"}), [{"b": 2, "a": 1}], [{"b": "2"}, {"c": 1}]),
        (closed(a=INTEGER, b={"$ref": "#"}), [{"b": {"b": {}, "a": 2}, "a": 1}], [{"b": 1}]),
        (closed("d", **dict.fromkeys("abcd", INTEGER)), [{"d": 1, "a": 1}, {"a": 1, "d": 1}], [{"d": 1, "e": 1}]),
    ],
)
def test_schemas_as_libraries_write_them(generator, schema, right, wrong):
    assert [value for value in right + wrong if admits(generator, schema, value)] == right


def test_text_that_the_tokenizer_would_normalise(tmp_path):
    write_checkpoint(folder := tmp_path / "model")
    file, text = folder / "tokenizer.json", "e\N{COMBINING ACUTE ACCENT} x"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"normalizer": {"type": "NFC"}}))
    with ort_cl.Generator(folder) as generator:
        assert json.loads("".join(generator.stream("a", json_schema={"const": text}))) == text


def test_closing_and_cancelling(generator):
    options = ort_cl.RunOptions()
    closed, cancelled = (generator.tokens([1], regex="b{3000}", run_options=own) for own in (None, options))
    assert next(closed) == next(cancelled) == ord("b")
    closed.close()
    options.terminate = True
    assert list(closed) == []
    with pytest.raises(ort_cl.errors.Cancelled):
        next(cancelled)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"json_schema": {"uniqueItems": True}}, "json_schema: .*uniqueItems"),
        ({"json_schema": {"enum": [[2**53 + 1]]}}, "json_schema: .*enum 9007199254740993"),
        ({"json_schema": "{}"}, "want a dict"),
        ({"regex": "("}, "regex: "),
        ({"regex": "a", "json_schema": {}}, "only one"),
    ],
)
def test_what_cant_be_enforced_is_refused(generator, keywords, message):
    with pytest.raises(ort_cl.errors.InvalidArgument, match=message):
        generator.stream("a", **keywords)


@pytest.mark.long
def test_the_command(generator, tmp_path):
    (tmp_path / "schema.json").write_text('{"const": "é"}', encoding="utf-8-sig")
    arguments = ["generate", generator.path.parent, "a", "--json-schema", tmp_path / "schema.json"]
    assert ort_cl_command(*arguments, stdin="").stdout == '"é"\n'
