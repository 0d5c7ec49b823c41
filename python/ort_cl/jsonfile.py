"""Reading the JSON files that come with a model."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


def read_json(path: Path) -> dict[str, Any]:
    """Returns the object in a JSON file, which may start with a byte order mark."""
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path}: not valid JSON ({error}); download or write it again") from None
    if not isinstance(value, dict):
        raise ValueError(f"{path}: holds a JSON {type(value).__name__}, want an object")
    return value


def read_optional_json(path: Path) -> dict[str, Any]:
    """Like read_json, but an absent file is an empty object."""
    return read_json(path) if path.is_file() else {}
