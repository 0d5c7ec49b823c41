"""The commands convert, generate, chat and bench."""

import json

import pytest

from command import Terminal, ort_cl_command
from decoding import reference_greedy
from ort_cl.cli.terminal import printable
from ort_cl.text.tokenizer import Tokenizer

GREEDY = ("--temperature", 0, "--repetition-penalty", 1)


@pytest.fixture(scope="module")
def tiny(shared, tmp_path_factory):
    out = tmp_path_factory.mktemp("converted") / "tiny"
    done = ort_cl_command("convert", shared / "llm" / "checkpoint_qwen2", out, "--precision", "fp32")
    assert (done.stdout, done.stderr) == (f"{out / 'model.onnx'}\n", "")
    return out


def reference_answer(folder, messages, count):
    tokenizer = Tokenizer(folder / "model.onnx")
    return tokenizer.decode(reference_greedy(folder, tokenizer.encode(messages), count))


@pytest.mark.parametrize("stdin", [None, "\ufeffHello"])
def test_generate_prints_only_the_answer_to_standard_output(tiny, stdin):
    done = ort_cl_command("generate", tiny, "-" if stdin else "Hello", "-n", 12, *GREEDY, stdin=stdin)
    assert done.stdout == reference_answer(tiny, [{"role": "user", "content": "Hello"}], 12) + "\n"
    assert "Device: " in done.stderr
    assert "tokens/s" in done.stderr
    assert "\r" not in done.stderr


def test_chat_in_a_pipe_remembers_and_clears(tiny):
    done = ort_cl_command("chat", tiny, "-n", 6, *GREEDY, stdin="One\nTwo\n/clear\nTwo\n")
    one, two = ({"role": "user", "content": text} for text in ("One", "Two"))
    first = reference_answer(tiny, [one], 6)
    second = reference_answer(tiny, [one, {"role": "assistant", "content": first}, two], 6)
    assert done.stdout == f"{first}\n{second}\n{reference_answer(tiny, [two], 6)}\n"


def test_chat_on_a_terminal_with_real_weights(smollm2):
    with Terminal("chat", smollm2, "--temperature", 0) as terminal:
        terminal.read_through("> ")
        terminal.type("What is the capital of France?\n")
        assert "Paris" in terminal.read_through("> ")
        terminal.type("Write a long story about that city.\n")
        terminal.read_through("Paris")
        terminal.type("\x03")
        assert "[stopped]" in terminal.read_through("> ")
        terminal.type("never mind")
        terminal.read_through("never mind")
        terminal.wait_until_asleep()
        terminal.type("\x03")
        assert "Ctrl-D leaves" in terminal.read_through("> ")
        terminal.type("/clear\n")
        terminal.read_through("> ")
        terminal.type("What is the capital of Italy?\n")
        assert "Rome" in terminal.read_through("> ")
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\tb\r\n\x9bé") == "a\\x1b[2J\tb\\x0d\n\\x9bé"


def test_bench(tiny):
    done = ort_cl_command("bench", tiny, "--prompt", 16, "--after", 8, "--tokens", 4, "--repeats", 1, "--json")
    report = json.loads(done.stdout)
    assert min(report["prompt_tokens_per_second"], report["decode_tokens_per_second"], report["launches"]) > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "colour=blue"], "valid options are"),
        (["-o", "device=abacus"], "no OpenCL device matches"),
        (["--variant", "q4"], "variant 'q4'"),
        (["--context-length", 4], "context of 4"),
        (["--top-p", 2], "top_p at most 1"),
        (["--raw", "--system", "Be brief."], "--system needs the chat template"),
    ],
)
def test_mistakes_get_a_message(tiny, arguments, message):
    assert message in ort_cl_command("generate", tiny, "Hello there", *arguments, status=1).stderr


def test_convert_keeps_an_existing_folder(shared, tiny):
    before = (tiny / "model.onnx").read_bytes()
    assert "already exists" in ort_cl_command("convert", shared / "llm" / "checkpoint_llama", tiny, status=1).stderr
    assert (tiny / "model.onnx").read_bytes() == before
