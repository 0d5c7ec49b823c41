"""Reads JSON schemas, and rewrites them for llguidance. Whatever fits the rewritten one fits the original."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from .. import errors

Schema = dict[str, Any]

# The keywords that hold a schema or a list of them, and those that hold schemas by name.
_NESTING = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}
_NAMING = {"properties", "patternProperties", "$defs", "definitions"}
# To JSON Schema a format is a note, such as pydantic's "path". llguidance enforces these, and refuses others.
_FORMATS = ("date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid")
# llguidance reads numbers as doubles. These are the largest that is sure to be exact, and the largest within int64.
_MOST_EXACT, _WIDEST_BOUND = 2**53, 2**63 - 1024
_BOUNDS = {"minimum": -1, "exclusiveMinimum": -1, "maximum": 1, "exclusiveMaximum": 1}
# Each order is a branch of the grammar, so all are offered only for so many keys.
_MOST_PERMUTED = 3
_TYPES = {str: "string", type(None): "null"}


def enforceable(schema: Mapping[str, Any]) -> Schema:
    copy: Schema = json.loads(json.dumps(dict(schema)))
    for part in _parts(copy):
        _simplify(part)
    return _in_more_orders(copy)


def has_descriptions(schema: Schema) -> bool:
    return any(part.get("description") for part in _parts(schema))


def text_types(schema: Any, root: Schema) -> set[str]:
    """Returns which of "string" and "null" a part of a schema names for its value."""
    found, followed, waiting = set[str](), set[str](), [schema]
    while waiting:
        part = waiting.pop()
        if not isinstance(part, dict):
            continue
        values = _listed(part.get("enum", [])) + ([part["const"]] if "const" in part else [])
        named = [*_listed(part.get("type", [])), *(_TYPES.get(type(value)) for value in values)]
        found |= {name for name in _TYPES.values() if name in named}
        for keyword in ("anyOf", "oneOf", "allOf"):
            waiting += _listed(part.get(keyword, []))
        reference = part.get("$ref")
        if isinstance(reference, str) and reference not in followed:
            followed.add(reference)
            waiting.append(_referred(reference, root))
    return found


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _referred(reference: str, root: Any) -> Any:
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root


def _parts(schema: Any) -> Iterator[Schema]:
    """Yields a schema and those within it. What is malformed is left for llguidance to refuse."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword, value in schema.items():
        if keyword in _NESTING:
            yield from itertools.chain.from_iterable(map(_parts, _listed(value)))
        elif keyword in _NAMING and isinstance(value, dict):
            yield from itertools.chain.from_iterable(map(_parts, value.values()))


def _simplify(schema: Schema) -> None:
    """Rewrites what libraries often write, and llguidance would refuse or round."""
    if schema.get("format") not in _FORMATS:
        schema.pop("format", None)
    if schema.get("propertyNames") == {"type": "string"}:
        del schema["propertyNames"]
    if isinstance(schema.get("anyOf"), list):  # zod writes an optional value as a choice of that or nothing
        schema["anyOf"] = [choice for choice in schema["anyOf"] if choice != {"not": {}}]
    tag = schema.get("discriminator")
    if "oneOf" in schema and isinstance(tag, dict) and "propertyName" in tag:  # only then are the choices distinct
        schema.setdefault("required", [tag["propertyName"]])
    for keyword, outward in _BOUNDS.items():
        if type(schema.get(keyword)) in (int, float):  # in draft 4, an exclusive one is a bool
            schema[keyword] = outward * _rounded_down(min(outward * schema[keyword], _WIDEST_BOUND))
    for keyword in ("const", "enum"):
        _check_exact(keyword, schema.get(keyword))


def _rounded_down(bound: float) -> float:
    """llguidance would round to the nearest double, which may be outside."""
    return math.nextafter(bound, -math.inf) if bound > -_WIDEST_BOUND and float(bound) > bound else bound


def _check_exact(keyword: str, value: Any) -> None:
    if isinstance(value, int) and abs(value) > _MOST_EXACT:
        raise errors.InvalidArgument(f"json_schema: can't be enforced: {keyword} {value} is past 2^53; use a string")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_exact(keyword, inner)


def _in_more_orders(schema: Schema) -> Schema:
    """llguidance fixes the order of keys, so a model that begins with a later one would lose an optional one."""
    properties, required = schema.get("properties"), _listed(schema.get("required", []))
    if not isinstance(properties, dict) or "anyOf" in schema or all(key in required for key in properties):
        return schema
    keys = tuple(properties)
    required_first = tuple(sorted(keys, key=lambda key: key not in required))
    orders = list(
        itertools.permutations(keys) if len(keys) <= _MOST_PERMUTED else dict.fromkeys([keys, required_first])
    )
    # Keys take the order in which they are first named.
    choices = [{"properties": dict.fromkeys(order, True)} for order in orders]
    return {"anyOf": choices, **schema} if len(choices) > 1 else schema
