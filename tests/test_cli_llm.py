"""The commands convert, generate, chat and bench."""

import json
import re
import subprocess

import pytest

from command import Terminal, command_line, ort_cl_command
from decoding import reference_greedy
from ort_cl import timing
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
        terminal.wait_for_editor()
        terminal.type("never mind")
        terminal.read_through("never mind")
        terminal.type("\x03")
        assert "Ctrl-D leaves" in terminal.read_through("> ")
        terminal.type("/clear\n")
        terminal.read_through("> ")
        terminal.type("What is the capital of Italy?\n")
        assert "Rome" in terminal.read_through("> ")
        terminal.wait_for_editor()
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0


def test_generate_puts_piped_text_before_the_prompt(tiny):
    done = ort_cl_command("generate", tiny, "Sum it up.", "-n", 6, *GREEDY, stdin="Some text\n")
    question = [{"role": "user", "content": "Some text\n\nSum it up."}]
    assert done.stdout == reference_answer(tiny, question, 6) + "\n"
    assert f"{len(Tokenizer(tiny / 'model.onnx').encode(question))} prompt tokens" in done.stderr


def test_piped_text_in_another_encoding_is_named(tiny):
    done = subprocess.run(
        command_line(["generate", tiny, "Hi"]), input="é".encode("utf-16"), capture_output=True, check=False
    )
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"standard input isn't UTF-8" in done.stderr


def test_the_speed_line_counts_compilation_apart(tiny):
    lines = re.findall(r"\[.*prompt tokens.*\]", ort_cl_command("chat", tiny, "-n", 2, stdin="Hi\n/clear\nHo\n").stderr)
    assert "loaded and compiled in" in lines[0]
    assert len(lines) == 2


def test_top_p_turns_sampling_on(checkpoint):
    (checkpoint / "generation_config.json").write_text('{"do_sample": false}')

    def answer(*flags):
        return ort_cl_command("generate", checkpoint, "Hello", "--precision=fp32", "-n16", "--seed=1", *flags).stdout

    assert answer("--top-p", 0.99) == answer("--top-p", 0.99, "--temperature", 1) != answer()


def test_a_temperature_must_be_a_number(tiny):
    assert "want a finite number" in ort_cl_command("generate", tiny, "Hi", "--temperature", "nan", status=2).stderr


def test_an_answer_that_fills_the_context_says_so(tiny):
    done = ort_cl_command("generate", tiny, "Hello", "--raw", *GREEDY, "--context-length", 9)
    assert "cut off by the context" in done.stderr


def test_chat_drops_its_oldest_turns(tiny):
    words = ["One", "Two", "Three", "Four"]
    last = [{"role": "user", "content": words[-1]}]
    context = len(Tokenizer(tiny / "model.onnx").encode(last)) + 12
    done = ort_cl_command("chat", tiny, "-n", 6, *GREEDY, "--context-length", context, stdin="\n".join(words))
    assert done.stderr.count("dropped the oldest turn") == 3
    assert done.stdout.endswith(reference_answer(tiny, last, 6) + "\n")


@pytest.mark.parametrize(("kind", "paste"), [("xterm", "\x1b[200~a\rb\rc\x1b[201~\r"), ("dumb", "a\nb\nc\n")])
def test_chat_takes_a_paste_as_one_message_and_saves_it(tiny, tmp_path, monkeypatch, kind, paste):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    length = len(Tokenizer(tiny / "model.onnx").encode([{"role": "user", "content": "a\nb\nc"}]))
    with Terminal("chat", tiny, "-n", 1, kind=kind) as terminal:
        terminal.read_through(">")
        terminal.type(paste)
        assert f"{length} prompt tokens" in terminal.read_through("prompt tokens")
        terminal.read_through(">")
        terminal.type("/help\r")
        terminal.read_through("start a new conversation")
    history = tmp_path / "ort_cl" / "chat_history"
    assert "+a\n+b\n+c\n" in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\tb\r\n\x9bé") == "a\\x1b[2J\tb\\x0d\n\\x9bé"


def test_bench(tiny):
    done = ort_cl_command("bench", tiny, "--prompt", 16, "--after", 8, "--tokens", 4, "--repeats", 1, "--json")
    report = json.loads(done.stdout)
    assert min(report["prompt_tokens_per_second"], report["decode_tokens_per_second"], report["launches"]) > 0


def test_throughput_sums_only_the_rates_of_streams_that_run_together():
    def stream(first):
        return timing.Run(0, [first + token / 10 for token in range(1, 101)])

    assert timing.throughput([stream(0), stream(0.5)]) == pytest.approx(20)
    assert timing.throughput([stream(0), stream(10)]) == pytest.approx(10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "colour=blue"], "valid options are"),
        (["-o", "device=abacus"], "no OpenCL device matches"),
        (["--variant", "q4"], 'variant "q4"'),
        (["--context-length", 4], "context of 4"),
        (["--top-p", 2], "top_p is 2; it must be finite, and from 0 to 1"),
        (["--raw", "--system", "Be brief."], "--system needs the chat template"),
    ],
)
def test_mistakes_get_a_message(tiny, arguments, message):
    assert message in ort_cl_command("generate", tiny, "Hello there", *arguments, status=1).stderr


def test_convert_keeps_an_existing_folder(shared, tiny):
    before = (tiny / "model.onnx").read_bytes()
    assert "already exists" in ort_cl_command("convert", shared / "llm" / "checkpoint_llama", tiny, status=1).stderr
    assert (tiny / "model.onnx").read_bytes() == before
