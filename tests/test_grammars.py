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


def test_a_schema_may_say_that_keys_are_strings(generator):
    schema = {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": False}
    assert "".join(generator.stream("a", json_schema=schema)) == "{}"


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
