"""What every job on files has: paths that must exist, and one output."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from dkalign.formats.discovery import check_apart, check_exists
from dkalign.formats.options import InputOptions
from dkalign.storage.locations import absolute
from dkalign.storage.workspace import check_scratch


@dataclass(frozen=True, kw_only=True)
class Job(InputOptions):
    """A command's arguments, in a class named after it. It runs on the active Dask scheduler."""

    overwrite: bool = False

    _INPUTS: ClassVar[tuple[str, ...]]
    if TYPE_CHECKING:
        output: str = ""  # Each job declares it, after its inputs.

    @property
    def command(self) -> str:
        return type(self).__name__.removesuffix("Job").lower()

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self._arguments.values(), *self.paths("input").values())

    def absolute(self) -> Self:
        """The same job, for a process with another working directory."""
        paths = self._arguments | {"output": self.output} | self.paths("any")
        moved: Any = {name: absolute(path) for name, path in paths.items()}
        return replace(self, **moved)

    def check(self) -> None:
        """Refuse what can be refused without reading data."""
        for path in self.inputs:
            check_exists(path)
        check_scratch(self.scratch)
        check_apart(self.output, self.inputs)

    def run(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def _arguments(self) -> dict[str, str]:
        return {name: path for name in self._INPUTS if (path := getattr(self, name)) is not None}
