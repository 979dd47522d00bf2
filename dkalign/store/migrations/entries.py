"""A stored document as a tree of tagged entries, which migrations rewrite."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from dkalign.linalg.arrays import Array


class Entry:
    """A record of any format, with its fields as attributes. One that it lacks reads as None."""

    def __init__(self, tag: str, /, **fields: Any) -> None:
        vars(self).update(fields, _tag=tag)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value


def fields_of(entry: Entry) -> dict[str, Any]:
    return {name: value for name, value in vars(entry).items() if name != "_tag"}


def changed(entry: Entry, **fields: Any) -> Entry:
    return Entry(entry._tag, **fields_of(entry) | fields)


def become(entry: Entry, other: Entry) -> None:
    """In place, so that whatever refers to it follows."""
    fields = {**vars(other)}
    vars(entry).clear()
    vars(entry).update(fields)


def composed(first: Any, second: Any) -> Entry:
    return Entry("composed-map", first=first, second=second)


def entries(root: Any, *tags: str) -> list[Entry]:
    """Each entry under `root` that has one of these tags, once."""
    seen: set[int] = set()

    def under(value: Any) -> Iterator[Entry]:
        if isinstance(value, Entry) and id(value) not in seen:
            seen.add(id(value))
            yield value
            yield from under(fields_of(value))
        elif isinstance(value, dict | list | tuple):
            for each in value.values() if isinstance(value, dict) else value:
                yield from under(each)

    return [entry for entry in under(root) if entry._tag in tags]


def digest_of_numbers(document: dict[str, Any], arrays: Sequence[Array]) -> str:
    """How streams knew a model before it had an id: by its arrays, but for the domains' own."""
    seen, total, objects = set(), hashlib.sha256(), document["objects"]

    def visit(node: Any) -> None:
        if isinstance(node, dict) and isinstance(node.get("object"), int):
            if node["object"] not in seen:
                seen.add(node["object"])
                visit(objects[node["object"]])
        elif isinstance(node, dict) and isinstance(node.get("array"), int):
            total.update(arrays[node["array"]].dtype.str.encode())
            total.update(arrays[node["array"]].data)
        elif isinstance(node, dict):
            visit([each for name, each in node.items() if name not in ("roster", "domains")])
        elif isinstance(node, list):
            for each in node:
                visit(each)

    visit([{"object": at} for at, node in enumerate(objects) if node.get("record") == "model"])
    return total.hexdigest()
