"""The arguments of `dkalign stream`, and the checks of its folders."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from dkalign.errors import InputError, option
from dkalign.io.storage.locations import Location, absolute, is_url
from dkalign.jobs.cluster.connect import connect
from dkalign.jobs.cluster.preflight import check_paths
from dkalign.jobs.stream.deliveries import Kind
from dkalign.jobs.stream.inbox import Inbox, check_folder, lies_in
from dkalign.jobs.stream.intake import open_intake
from dkalign.jobs.stream.log import Entry
from dkalign.jobs.stream.options import BatchOptions

_ELSEWHERE = f"Give {option('out')} another folder."
_ROLES = {"batch": "inbox", "labels": "folder of labels"}


@dataclass(frozen=True)
class StreamJob:
    model: str
    inbox: str
    output: str
    options: BatchOptions = BatchOptions()  # noqa: RUF009  (it is frozen)
    once: bool = False
    settle: float = 2.0
    labels: str | None = None

    def run(
        self, stopping: Callable[[], bool] = lambda: False, **cluster: Any
    ) -> Generator[Entry, None, None]:
        """Yield each file's log entry once it is committed, until `stopping()` between files.

        `cluster` holds the arguments of `connect`.
        """
        given: dict[Kind, Location | None] = {"batch": self.inbox, "labels": self.labels}
        folders = {kind: resolved(each) for kind, each in given.items() if each is not None}
        output, model = resolved(self.output), resolved(self.model)
        check_places(model, folders, output, self.settle)
        options = replace(self.options, late_labels=self.labels is not None)
        with open_intake(self.model, output, options) as intake, connect(**cluster) as client:
            if client is not None:
                check_paths(client, [], [intake.journal.folder.log])
            ours = [output, model, *folders.values()]
            inbox = Inbox(folders, self.settle, intake.is_taken, ours)
            yield from intake.follow(inbox, self.once, stopping)


def resolved(location: Location) -> str:
    if not os.fspath(location):
        raise InputError("A path is empty. Give a folder or a URL.")
    return absolute(location) if is_url(location) else os.path.realpath(absolute(location))


def check_places(
    model: str | None, folders: Mapping[Kind, str], output: str, settle: float
) -> None:
    """The watched folders may hold the model, the output and each other, but not the reverse."""
    for kind, folder in folders.items():
        check_folder(folder, _ROLES[kind])
        if lies_in(folder, output):
            raise InputError(f"The {_ROLES[kind]} cannot be the output or lie in it. {_ELSEWHERE}")
    if len(set(folders.values())) < len(folders):
        raise InputError(
            f"The folder of labels cannot be the inbox. Give {option('labels')} another folder, "
            f"or pass {option('target_label')} if the batches hold their own labels."
        )
    if model and (lies_in(model, output) or lies_in(output, model)):
        raise InputError(f"The model and the output cannot hold one another. {_ELSEWHERE}")
    if not 0 <= settle < math.inf:
        raise InputError(f"{option('settle')} must be zero or more seconds, not {settle}.")
