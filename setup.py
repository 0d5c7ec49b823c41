"""Builds the Go library into the wheel. Everything else is in pyproject.toml."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

ROOT = Path(__file__).resolve().parent
CROSS_BUILDING = os.environ.get("GOOS") == "windows"
LIBRARY = "ort_cl.dll" if CROSS_BUILDING or os.name == "nt" else "libort_cl.so"


def shell() -> str:
    """Git for Windows has one, which isn't on PATH."""
    git = Path(shutil.which("git") or "")
    if found := shutil.which("sh") or (git.name and shutil.which("sh", path=git.parent.parent / "bin")):
        return found
    raise PlatformError("building ort-cl needs sh, which on Windows comes with Git or MSYS2; a wheel doesn't")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildLibrary(build_ext):
    def run(self) -> None:
        if not shutil.which("go"):
            raise PlatformError("building ort-cl needs Go (https://go.dev/dl) and a C compiler; a wheel needs neither")
        # An editable install finds the library in the checkout's build folder, where make puts it too.
        package = Path(self.build_lib, "ort_cl").resolve()
        library = (ROOT / "build" if self.editable_mode else package) / LIBRARY
        subprocess.run([shell(), (ROOT / "capi" / "build").as_posix(), library.as_posix()], check=True)
        if not self.editable_mode:
            shutil.copytree(ROOT / "include", package / "include", dirs_exist_ok=True)


class AnyPythonWheel(bdist_wheel):
    """The library is called through ctypes, so one wheel serves every Python on a platform."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", "win_amd64" if CROSS_BUILDING else super().get_tag()[2]


setup(distclass=PlatformDistribution, cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel})
