"""Files as other systems and tools write them, and work on files that is cut short."""

import json
import re

import pytest

import ort_cl
from command import ort_cl_command
from ort_cl.convert import convert

MESSAGES = [{"role": "user", "content": "Grüße, 世界"}]


@pytest.fixture
def checkpoint(checkpoint):
    (checkpoint / "chat_template.jinja").write_text(
        "{% for m in messages %}\n«{{ m.content }}»\n{% endfor %}\n", "utf-8"
    )
    return checkpoint


def answer(checkpoint):
    with ort_cl.Generator(checkpoint, precision="fp32") as generator:
        ids = generator.tokenizer.encode(MESSAGES)
        return ids, list(generator.tokens(ids, 6))


def test_odd_files_give_the_clean_ones_answer(checkpoint):
    want = answer(checkpoint)
    config = json.loads((checkpoint / "config.json").read_text())
    config |= {"hidden_size": 64.0, "limits": [float("nan"), float("-inf")], "名前": 'a "NaN" 1.0'}
    (checkpoint / "config.json").write_text(json.dumps(config, indent=1, ensure_ascii=False), "utf-8")
    for file in (*checkpoint.glob("*.json"), *checkpoint.glob("*.jinja")):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert answer(checkpoint) == want


@pytest.mark.parametrize("spell", [int, float, lambda token: [token]])
def test_an_end_token_may_be_a_number_or_a_list(checkpoint, spell):
    _, tokens = answer(checkpoint)
    (checkpoint / "generation_config.json").write_text(json.dumps({"eos_token_id": spell(tokens[0])}))
    assert answer(checkpoint)[1] == []


@pytest.mark.parametrize("command", [["generate", "-"], ["chat"]])
def test_a_prompt_file_from_windows_in_an_ascii_locale(checkpoint, command):
    def prompt_tokens(text, **env):
        done = ort_cl_command(command[0], checkpoint, *command[1:], "--precision=fp32", "-n1", stdin=text, env=env)
        return re.findall(r"(\d+) prompt tokens", done.stderr)

    ascii_input = {"PYTHONIOENCODING": "ascii:replace"}
    assert prompt_tokens("\ufeffGrüße\r\n世界\r\n", **ascii_input) == prompt_tokens("Grüße\n世界\n") != []


def test_a_shard_cannot_be_outside_the_checkpoint(checkpoint, tmp_path):
    (checkpoint / "model.safetensors").unlink()
    (checkpoint / "model.safetensors.index.json").write_text('{"weight_map": {"w": "../other.safetensors"}}')
    with pytest.raises(ort_cl.errors.InvalidArgument, match="outside the checkpoint's folder"):
        convert(checkpoint, tmp_path / "out")
