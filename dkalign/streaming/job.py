"""The arguments of `dkalign stream`, and the checks of its folders."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dkalign.errors import InputError, option
from dkalign.storage.locations import Location, absolute, is_url
from dkalign.store.saving import load_stand_in
from dkalign.streaming.checkpoint.folder import OutputFolder
from dkalign.streaming.deliveries import Kind
from dkalign.streaming.inbox import Inbox, check_folder, lies_in
from dkalign.streaming.intake import open_intake
from dkalign.streaming.log import Entry
from dkalign.streaming.options import BatchOptions
from dkalign.streaming.summary import Summary

_ELSEWHERE = f"Give {option('out')} another folder."
_ROLES = {"batch": "inbox", "labels": "folder of labels"}


@dataclass(frozen=True, kw_only=True)
class StreamJob(BatchOptions):
    """Unlike other commands it is an object, whose driver can ask it to stop."""

    model: str
    inbox: str
    output: str
    labels: str | None = None
    wrapped: str | None = None
    once: bool = False
    settle: float = 2.0

    def follow(
        self,
        summary: Summary,
        stopping: Callable[[], bool] = lambda: False,
        callback: Callable[[Entry], None] = lambda _: None,
        patience: float = 0,
    ) -> dict[str, Any]:
        """Go on until `stopping()` between files. `callback` gets each entry once it is committed.

        An earlier process has `patience` seconds to let go of the output.
        """
        folders, output = self.folders, resolved(self.output)
        options = replace(self, late_labels=self.labels is not None)
        opened = partial(load_stand_in, model=self.wrapped)
        with open_intake(self.model, output, options, patience, opened) as intake:
            ours = [output, resolved(self.model), *folders.values()]
            inbox = Inbox(folders, self.settle, intake.is_taken, ours)
            for entry in intake.follow(inbox, self.once, stopping):
                summary.add(entry)
                callback(entry)
        if self.once and summary.skipped:
            raise InputError(f"{summary} {summary.passed_over}")
        return {"output": self.output, **summary.counts, "message": str(summary)}

    @property
    def folders(self) -> dict[Kind, str]:
        given: dict[Kind, str | None] = {"batch": self.inbox, "labels": self.labels}
        return {kind: resolved(each) for kind, each in given.items() if each is not None}


def check(**arguments: Any) -> None:
    job = StreamJob(**arguments)
    check_places(resolved(job.model), job.folders, resolved(job.output), job.settle)
    OutputFolder(job.output).refuse_unrelated_contents()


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
