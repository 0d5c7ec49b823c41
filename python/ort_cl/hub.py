"""Downloads from the Hugging Face hub, through its own client and cache."""

from __future__ import annotations

import errno
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import errors
from .choice import Choice
from .extras import llm_extra

_TIMEOUT_SECONDS = 30
_log = logging.getLogger("ort_cl")


def is_repository(source: str | os.PathLike[str], needs_owner: bool = True) -> bool:
    """Whether source is an id such as owner/name. The oldest, such as gpt2, have no owner. An existing path wins."""
    return (
        isinstance(source, str)
        and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source) is not None
        and ("/" in source or not needs_owner)
        and not source.endswith((".onnx", ".json", ".gguf", ".safetensors"))
        and not os.path.exists(source)
    )


class Repository:
    """A model repository's main branch, or its cached part when the hub can't be reached."""

    def __init__(self, name: str) -> None:
        with llm_extra("downloading a model"):
            import huggingface_hub
        self.name = name
        self._offline_folder: Path | None = None
        self._architecture: str | None = None
        try:
            with self._explained():
                # Unlike list_repo_files, this doesn't retry for half a minute when there is no network.
                info = huggingface_hub.model_info(name, timeout=_TIMEOUT_SECONDS)
            self.files = [file.rfilename for file in info.siblings or ()]
            self._architecture = (info.gguf or {}).get("architecture")
        except (PermissionError, FileNotFoundError):
            raise
        except Exception as error:  # the types of network errors change with the client's HTTP library
            folder = self._offline_folder = self._cached_folder(error)
            self.files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
            _log.warning("%s: using the cached copy, since the hub can't be reached (%s)", name, error)

    def download(self, choice: Choice, weights: bool = True) -> Path:
        """Fetches one model, once its settings have shown that it is supported, and returns its main file's path."""
        try:
            chosen = choice.select(self.files)
        except errors.Error as error:
            raise type(error)(f"{self.name}: {error}") from None
        folder, main = self.fetch(chosen["settings"]), chosen["main"]
        if chosen["kind"] == "safetensors":
            if folder is None:
                raise errors.NoSuchFile(f"{self.name}: has no config.json beside {main}; is it a language model?")
            Choice().describe((folder / main).with_name("config.json"))
        if chosen["kind"] == "gguf" and self._architecture not in (None, "clip", *chosen["architectures"]):
            raise errors.NotImplemented(
                f"{self.name}: its architecture is {self._architecture!r}, "
                f"and the supported ones are {', '.join(chosen['architectures'])}"
            )
        # The main file comes last, so that an interrupted download never looks like a whole model.
        return Path(self.fetch(chosen["weights"] if weights else []) or folder or "", main)

    def fetch(self, files: list[str]) -> Path | None:
        """Downloads files, and returns the folder that their names are relative to."""
        import huggingface_hub

        if self._offline_folder or not files:
            return self._offline_folder
        # One file at a time, so that a bar appears only for a file that isn't cached.
        with self._explained(), _bars_only_on_a_terminal():
            paths = [Path(huggingface_hub.hf_hub_download(self.name, file)) for file in files]
        return paths[0].parents[files[0].count("/")]

    def _cached_folder(self, cause: Exception) -> Path:
        from huggingface_hub import constants

        cached = Path(constants.HF_HUB_CACHE, "--".join(["models", *self.name.split("/")]))
        if (branch := cached / "refs" / "main").is_file():
            return cached / "snapshots" / branch.read_text().strip()
        raise ConnectionError(
            f"{self.name}: not in the cache, and the Hugging Face hub can't be reached or refuses it; "
            f"connect once, or give a local folder. The client said: {cause}"
        ) from cause

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from huggingface_hub import constants
        from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

        try:
            yield
        except GatedRepoError:
            raise PermissionError(
                f"{self.name}: this repository is gated; accept its terms at https://huggingface.co/{self.name}, "
                "then run 'hf auth login' or set HF_TOKEN"
            ) from None
        except RepositoryNotFoundError:
            raise FileNotFoundError(
                f"{self.name}: neither a local path nor a repository on the Hugging Face hub; "
                "check the name, and run 'hf auth login' if it is private"
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):
                raise
            raise OSError(
                f"{self.name}: can't be saved in {constants.HF_HUB_CACHE} ({error.strerror}); "
                "make room there, or set HF_HOME to another folder"
            ) from None


@contextmanager
def _bars_only_on_a_terminal() -> Iterator[None]:
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    silence = not sys.stderr.isatty() and not are_progress_bars_disabled()
    if silence:
        disable_progress_bars()
    try:
        yield
    finally:
        if silence:
            enable_progress_bars()
