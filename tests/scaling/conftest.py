"""A local Ray cluster on 127.0.0.1."""

import os
from pathlib import Path

import pytest

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # read on import; off, it keeps Ray on the loopback address
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S"] = "60"  # on a busy machine, starting takes more than the usual 5

import ray

TESTS = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def ray_home(tmp_path_factory):
    """Without this file in HOME, Ray asks the clouds' metadata servers where it is, even with usage statistics off."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return home


@pytest.fixture(scope="session")
def cluster(ray_home):
    """It claims a GPU whether or not there is one."""
    folders = [TESTS, TESTS / "scaling", TESTS.parent / "examples" / "python"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(ray_home))
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)), prepend=os.pathsep)
        ray.init("local", num_cpus=6, num_gpus=1, include_dashboard=False, object_store_memory=200 << 20)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    yield
    ray.shutdown()
