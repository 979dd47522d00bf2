"""A command's name and its function's arguments: what runs here, or is sent to a cluster."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from dkalign.formats.discovery import check_apart, check_exists
from dkalign.formats.options import paths_among
from dkalign.storage.locations import absolute
from dkalign.storage.workspace import check_scratch

_READ = ("source", "target", "file", "model", "input")
_OTHER_PATHS = ("inbox", "output", "plot")
_MODULES = {"crossval": "jobs.crossval.command", "stream": "streaming.job"}


@dataclass(frozen=True)
class Call:
    """The command's module has its function and, if it has more to refuse at once, a `check`."""

    command: str
    arguments: dict[str, Any]

    @property
    def inputs(self) -> tuple[str, ...]:
        """What every machine must see alike. A stream's folder of labels may change meanwhile."""
        named = {} if self.command == "stream" else paths_among(self.arguments, only_read=True)
        return (*self._given(_READ).values(), *named.values())

    @property
    def output(self) -> str:
        """Empty for a command that only prints."""
        return str(self.arguments.get("output", ""))

    def given(self, **changes: Any) -> Call:
        return Call(self.command, self.arguments | changes)

    def absolute(self) -> Call:
        """For a process with another working directory."""
        paths = self._given((*_READ, *_OTHER_PATHS)) | paths_among(self.arguments)
        return self.given(**{name: absolute(path) for name, path in paths.items()})

    def check(self) -> None:
        """Refuse what can be refused without reading data."""
        for path in self.inputs:
            check_exists(path)
        check_scratch(self.arguments.get("scratch"))
        if self.command != "stream":
            for path in self._given(("output", "plot")).values():
                check_apart(path, self.inputs)
        if check := getattr(self._module, "check", None):
            check(**self.arguments)

    def run(self) -> Any:
        """On the active Dask scheduler."""
        return getattr(self._module, self.command)(**self.arguments)

    @property
    def _module(self) -> Any:
        return import_module(f"dkalign.{_MODULES.get(self.command, f'jobs.{self.command}')}")

    def _given(self, names: tuple[str, ...]) -> dict[str, str]:
        return {name: path for name in names if (path := self.arguments.get(name)) is not None}
