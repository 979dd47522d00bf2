"""How far a run has come, and how long the rest may take, in a user's words."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dkalign.blocks.passes import Stage

# By the name of a pass, without its domain. A name that is not here speaks for itself.
_ACTIVITIES = {
    "picking columns": "picking out the columns to train on",
    "all columns": "training on every column",
    "anchors": "gathering rows",
    "apply": "applying the model",
    "classes": "counting the classes",
    "clusters": "finding clusters",
    "columns": "choosing columns",
    "counting entries": "sizing the output",
    "covariance": "finding the main directions",
    "domain ids": "reading which domain each row is of",
    "domains": "going through the domains",
    "drift": "measuring drift",
    "encoding": "running the encoder",
    "features": "computing features",
    "labels": "reading the labels",
    "landmarks": "choosing landmarks",
    "linear model": "training the model",
    "means": "averaging the rows",
    "moments": "measuring how the features vary",
    "parsing": "reading the files",
    "repeated rows": "looking for repeated rows",
    "rows": "gathering rows",
    "sample features": "computing a sample's features",
    "start": "making a first estimate",
    "survey": "surveying the rows",
    "trees": "training trees",
}
_DOMAIN = re.compile(r"^(source( \d+)?|target) ")
_NEARLY_DONE = 0.99  # Work remains after the last task, such as saving.


@dataclass(frozen=True, kw_only=True)
class Position:
    """Where a run stands. With `more_passes`, `pass_count` and the time left are only the least."""

    stage: str | None = None
    activity: str | None = None
    pass_number: int = 0
    pass_count: int = 0
    more_passes: bool = False
    tasks_done: int = 0
    tasks: int = 0
    share_done: float = 0.0
    elapsed_seconds: float | None = None
    remaining_seconds: float | None = None

    @property
    def which_pass(self) -> str:
        return f"pass {self.pass_number} of {self.pass_count}{' or more' * self.more_passes}"

    @property
    def time_left(self) -> str:
        if self.remaining_seconds is None:
            return "time left not known"
        about = "at least" if self.more_passes else "about"
        return f"{about} {duration(max(self.remaining_seconds, 1))} left"

    def describe(self) -> str:
        elapsed = f"{duration(self.elapsed_seconds or 0)} elapsed"
        if not self.pass_number:
            return f"starting, {elapsed}"
        return (
            f"{self.which_pass} ({self.activity}, {self.tasks_done}/{self.tasks} tasks), "
            f"{'at most ' * self.more_passes}{self.share_done:.0%} done, {elapsed}, "
            f"{self.time_left}"
        )


class Tracker:
    """Follows the passes of one run. Each pass to come is taken to last the mean of the others."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._at = clock, Position()
        self._started = self._pass_started = clock()
        self._durations: list[float] = []

    def begin(self, stage: Stage) -> None:
        now, number = self._clock(), self._at.pass_number + 1
        if self._at.tasks_done:  # A pass that a checkpoint stood in for says nothing of speed.
            self._durations.append(now - self._pass_started)
        self._pass_started = now
        self._at = Position(
            stage=stage.name,
            activity=_ACTIVITIES.get(_DOMAIN.sub("", stage.name), stage.name),
            pass_number=number,
            pass_count=number + stage.forecast.ahead,
            more_passes=stage.forecast.or_more,
            tasks=stage.tasks,
        )

    def advance(self) -> None:
        self._at = replace(self._at, tasks_done=self._at.tasks_done + 1)

    def position(self) -> Position:
        at, now = self._at, self._clock()
        part = min(at.tasks_done / max(at.tasks, 1), 1.0)
        share = (at.pass_number - 1 + part) / at.pass_count if at.pass_count else 0.0
        return replace(
            at,
            share_done=round(min(share, _NEARLY_DONE), 3),
            elapsed_seconds=round(now - self._started, 1),
            remaining_seconds=self._remaining(part, now - self._pass_started),
        )

    def _remaining(self, part: float, spent: float) -> float | None:
        if not (part or self._durations):
            return None
        whole = spent / part if part else max(fmean(self._durations), spent)
        ahead = self._at.pass_count - self._at.pass_number
        return round(whole - spent + ahead * fmean([*self._durations, whole]), 1)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
