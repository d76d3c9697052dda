"""Tool schemas come from anywhere, MCP servers included, and may be any JSON at all."""

import json
from collections.abc import Iterator
from typing import Any

from leadhand.events import Json

_COMBINERS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_ROOT = frozenset({*_COMBINERS, "$ref", "not", "enum"})
_SCALARS = {"string", "integer", "number", "boolean"}


def with_object_root(tool: Json) -> Json:
    """Providers want the arguments to be one object with properties. What is nested in it stays as it is."""
    root = _table(tool["function"].get("parameters"))
    is_object = root.get("type") == "object" and isinstance(root.get("properties"), dict)
    if is_object and isinstance(root.get("required", []), list) and _REFUSED_AT_ROOT.isdisjoint(root):
        return tool
    properties = {name: each for part in _parts(root, root) for name, each in _table(part.get("properties")).items()}
    required = [name for part in _parts(root, root, ("allOf",)) for name in _items(part.get("required"))]
    kept = {key: value for key, value in root.items() if key not in _REFUSED_AT_ROOT}
    return _with_schema(
        tool, kept | {"type": "object", "properties": properties, "required": _known(required, properties)}
    )


def made_plain(tool: Json) -> Json:
    """For a tool whose schema was refused: each argument becomes a scalar, and its schema is told in words."""
    root, properties = tool["function"]["parameters"], {}
    for name, schema in root["properties"].items():
        types = _types(schema, root) - {"null"}
        is_scalar = len(types) == 1 and types <= _SCALARS
        form = "JSON in a string. " if is_never_text(schema, root) and not is_scalar else ""
        properties[name] = {"type": types.pop() if is_scalar else "string", "description": form + json.dumps(schema)}
    plain = {"type": "object", "properties": properties, "required": _known(root.get("required", []), properties)}
    if definitions := root.get("$defs") or root.get("definitions"):
        plain["description"] = f"Definitions: {json.dumps(definitions)}"
    return _with_schema(tool, plain)


def is_never_text(schema: Any, root: Json) -> bool:
    types = _types(schema, root)
    return bool(types - {"null"}) and "string" not in types


def _types(schema: Any, root: Json) -> set[str]:
    named = (part.get("type") for part in _parts(schema, root))
    return {name for each in named for name in _items(each) or [each] if isinstance(name, str)}


def _parts(schema: Any, root: Json, combiners: tuple[str, ...] = _COMBINERS) -> Iterator[Json]:
    """The schema and all that it refers to or combines, each once."""
    pending, seen = [schema], set()
    for part in pending:
        if isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            pending += [each for combiner in combiners for each in _items(part.get(combiner))]
            if str(part.get("$ref")).startswith("#"):
                target = root
                for step in part["$ref"].split("/")[1:]:
                    target = _table(target.get(step))
                pending.append(target)


def _known(names: list[Any], properties: Json) -> list[str]:
    return [name for name in properties if name in names]


def _with_schema(tool: Json, schema: Json) -> Json:
    return tool | {"function": tool["function"] | {"parameters": schema}}


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
