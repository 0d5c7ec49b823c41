"""What each release has written still opens, and is used.

A folder in tests/released holds the output of that release's `ort-cl convert --precision int4` on a checkpoint from
tiny_checkpoint.py, and what its `ort-cl tune --prompt 32` saved for that model on a CPU runtime.
"""

import hashlib
import json
from pathlib import Path

import pytest

import ort_cl
from decoding import Decoder, reference_session
from matching import FP16_MODEL, assert_matches

RELEASES = sorted(Path(__file__).with_name("released").iterdir())
PROMPT = list(range(40, 72))

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_a_converted_model_gives_onnx_runtimes_logits(release):
    model = release / "model"
    want = Decoder(reference_session(model / "model.onnx"), model).feed([[*PROMPT, 7]])["logits"][0, -2:]
    with ort_cl.Generator(model) as generator:
        assert_matches(generator.logits(PROMPT, [7]), want.astype("float32"), FP16_MODEL)
        assert generator.tokenizer.encode("Hi") == [ord("H"), ord("i")]


def findings_name(device):
    """The name under which the releases saved a device's results."""
    parts = ["ort_cl program 1\n", device.platform, device.vendor, device.name, device.version, device.driver, "", ""]
    return hashlib.sha256(b"".join(b"%d:%s" % (len(part), part) for part in map(str.encode, parts))).hexdigest()[:16]


def test_saved_tuning_chooses_the_kernels(release, tmp_path):
    device = next((each for each in ort_cl.devices() if each.type == "cpu"), None)
    if device is None:
        pytest.skip("the saved results are for a CPU runtime's kernels")

    def kernels_of_the_prompt():
        with ort_cl.Generator(release / "model", {"device": device.index, "cache_dir": str(tmp_path)}) as generator:
            generator.logits(PROMPT)
            return generator.stats()["implementations"]

    assert "generic/panel" in kernels_of_the_prompt()
    # The built-in choices won, and would run without the file. Another winner shows that it is read.
    saved = json.loads((release / "tuning.json").read_text())
    tuning = saved["findings"]["tuning"]
    tuning |= {problem: winner.replace("generic/panel", "generic/dot") for problem, winner in tuning.items()}
    (tmp_path / "devices").mkdir(exist_ok=True)
    (tmp_path / "devices" / f"{findings_name(device)}.json").write_text(json.dumps(saved))
    assert "generic/panel" not in kernels_of_the_prompt()
