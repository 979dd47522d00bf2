"""What a run has done so far, and the measured scores in words."""

from __future__ import annotations

from collections import Counter

from dkalign.diagnostics.scoring.table import short_name
from dkalign.formats.column_names import listed
from dkalign.streaming.log import Entry

_MOST_CLASSES = 6


class Summary:
    def __init__(self) -> None:
        self.skipped: set[tuple[str, str]] = set()
        self._counts, self._scores = Counter(done=0, rows=0, rejected=0), ""

    def add(self, entry: Entry) -> None:
        if entry["status"] == "skipped":
            self.skipped.add((entry["file"], entry["kind"]))
            return
        self.skipped.discard((entry["file"], entry["kind"]))
        self._counts.update(done=1, rows=entry.get("rows", 0), rejected=entry["rejected"])
        if entry.get("labelled"):
            by_class = class_scores(entry.get("overall_classes", []))
            self._scores = "; ".join(filter(None, [score(entry, "overall_"), by_class]))
        self._scores = self._scores or score(entry, "overall_")

    @property
    def counts(self) -> dict[str, int]:
        return {**self._counts, "skipped": len(self.skipped)}

    @property
    def passed_over(self) -> str:
        names = listed(name for name, _ in sorted(self.skipped))
        return f"The log says why {names} could not be taken. Correct or remove what it names."

    def __str__(self) -> str:
        text = "{done:,} done, {skipped:,} skipped; {rows:,} rows predicted".format(**self.counts)
        aside = f", {self._counts['rejected']:,} set aside" * bool(self._counts["rejected"])
        return f"So far: {self._scores}. " * bool(self._scores) + f"{text}{aside}."


def score(entry: Entry, prefix: str = "") -> str:
    for key, title in {"accuracy": "accuracy", "r2": "R2"}.items():
        if (value := entry.get(prefix + key)) is not None:
            frozen, rows = entry[f"{prefix}frozen_{key}"], entry[f"{prefix}labelled"]
            return f"{title} {value:.3f} (frozen {frozen:.3f}) on {counted(rows, 'row')}"
    return ""


def class_scores(classes: list[Entry], most: int = _MOST_CLASSES) -> str:
    """Of many classes, those with the lowest recall."""
    worst = sorted(classes, key=lambda each: (each["recall"] is None, each["recall"] or 0))[:most]
    texts = [
        f"{short_name(each['class'])}: recall {_share(each['recall'])}, "
        f"precision {_share(each['precision'])}"
        for each in (worst if classes[most:] else classes)
    ]
    rest = [f"{len(classes) - most:,} other classes have no lower recall"] if classes[most:] else []
    return "; ".join(texts + rest)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
