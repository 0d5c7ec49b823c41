"""Starts each Python process under `ort-cl launch`, whether or not its environment has ort_cl.

It waits for `import onnxruntime`, and then gives way to the interpreter's own sitecustomize.
"""

from __future__ import annotations

import importlib
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _make_default(onnxruntime: object) -> None:
    # This package has ort_cl's modules without its __init__, which needs NumPy and a recent Python.
    package = sys.modules["_ort_cl_launch"] = type(sys)("_ort_cl_launch")
    package.__path__ = [os.path.dirname(_FOLDER)]
    hook = importlib.import_module("_ort_cl_launch.session_hook").install(onnxruntime)
    hook.default = True
    hook.registers_as = "ort_cl launch"  # The program may yet register the plugin itself.


class _Watcher:
    """An import finder that finds nothing itself."""

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> object:
        if name != "onnxruntime":
            return None
        finders = [finder for finder in sys.meta_path if not isinstance(finder, _Watcher)]
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                if module is sys.modules.get(name) and hasattr(module, "InferenceSession"):
                    _make_default(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _give_way() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.meta_path.insert(0, _Watcher())  # type: ignore[arg-type]
_give_way()
