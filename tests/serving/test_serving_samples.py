"""The manual's samples of serving, on a free port."""

import shlex

import pytest

from samples import ROOT, commands_of, furnish, is_client, run_python, samples_of
from servers import Server


@pytest.mark.parametrize("page", ["README.md", "docs/serving.md"])
def test_a_client_of_the_pages_server(page, tmp_path, monkeypatch):
    furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    samples = samples_of(ROOT / page)
    [command] = [line for line in commands_of(samples) if line.startswith("ort-cl serve")]
    _, _, model, *arguments = shlex.split(command, comments=True)
    source = "".join(sample for sample in samples["python"] if page != "README.md" or is_client(sample))
    with Server(model, *arguments, "--name", model) as server:
        assert run_python(source.replace("8000", str(server.port)), tmp_path)
