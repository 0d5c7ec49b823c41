"""Finds the manual's fenced code samples, and runs them as a reader would.

A page's samples in one language run in order, as one program. A comment `prints TEXT` is checked against its output.
"""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import ort_cl
from tiny_checkpoint import write_checkpoint

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^( *)(`{3,}|~{3,})(\w*)[^\n]*\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)


def samples_of(page):
    """Returns the page's samples, as a list for each language."""
    text, found = page.read_text(), {}
    for _, _, language, code in _FENCE.findall(text):
        found.setdefault(language, []).append(textwrap.dedent(code))
    assert not re.search("```|~~~", _FENCE.sub("", text)), f"{page} has a fence that isn't closed in its own column"
    return found


def commands_of(samples):
    """A console sample shows its commands after a dollar sign, among their output."""
    typed = re.findall(r"^\$ (.*)", "".join(samples.get("console", [])), re.MULTILINE)
    return "".join(samples.get("sh", [])).splitlines() + typed


def is_client(sample):
    """Whether it needs a server, as tests/serving gives it."""
    return "import openai" in sample


def furnish(folder):
    """Gives a folder the files that the samples name. A path wins over a Hugging Face id, so nothing is downloaded."""
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "prose.txt").write_text("Some words.")
    write_checkpoint(folder / "HuggingFaceTB" / "SmolLM2-135M-Instruct")


def run(command, cwd, source="", typed="", **variables):
    """Runs a program whose code is source."""
    done = subprocess.run(
        command, cwd=cwd, input=typed, env=os.environ | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, f"{source or command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    for promised in re.findall(r"(?:#|//) prints (.*)", source):
        assert promised in done.stdout
    return done.stdout


def run_python(source, folder, **variables):
    (folder / "sample.py").write_text(source)
    return run([sys.executable, "sample.py"], folder, source, **variables)


def run_command(line, cwd, **variables):
    """The commands of this Python's environment come first, as if it had been activated."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = f'ort-cl() {{ {shlex.quote(sys.executable)} -m ort_cl "$@"; }}\n{line}'
    return run(["bash", "-e", "-o", "pipefail", "-c", command], cwd, line, typed="Hello\n", PATH=path, **variables)


def run_compiled(language, samples, folder):
    """Each sample is a block of main, which follows its own #include lines and sample_context.hpp."""
    code = "".join(f"{{\n{sample}}}\n" for sample in samples)
    includes = re.findall(r"^#include.*\n", code, re.MULTILINE)
    source = "".join(includes) + "int main(void) {\n" + re.sub(r"(?m)^#include.*", "", code) + "}\n"
    (folder / f"sample.{language}").write_text(source)
    compiler = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17", "-include", ROOT / "tests/sample_context.hpp"]}
    library = Path(ort_cl.library_path())
    linking = [library, f"-Wl,-rpath,{library.parent}", "-ldl"]
    checks = ["-Wall", "-Wextra", "-Werror", "-I", ort_cl.include_dir()]
    run([*compiler[language], *checks, f"sample.{language}", *linking, "-o", "sample"], folder)
    return run(["./sample"], folder, source)


def is_excerpt(sample, files):
    """Whether one of the files has every paragraph of the sample, apart from white space."""
    paragraphs = ["".join(paragraph.split()) for paragraph in sample.split("\n\n")]
    texts = ("".join(file.read_text().split()) for file in files)
    return any(all(paragraph in text for paragraph in paragraphs) for text in texts)
