"""How much the default method owes to its tuned constants, leaving one data set out at a time.

    DKALIGN_DATA=... python examples/constants.py --cache constants.jsonl

Each constant is tried at a lower and a higher value. Then, for each set, every constant takes the
value that is best on the other sets, and the method is scored on the set left out.
"""

import argparse
import json
import warnings
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from unittest import mock

import numpy as np
import real_data
from compare import ours, score

from dkalign.alignment.auto import AutoMethod

TASKS_PER_SET = {"newsgroups": 6}
# These shape what is learnt about each domain, so changing one takes a whole fit.
EARLY = {
    "neighbours.NEIGHBOURS": (2, 8),
    "target.MAX_DIRECTIONS": (80, 320),
    "target.PENALTY": (0.05, 0.8),
}
LATE = {
    "choice.TEMPERATURE": (0.01, 0.04),
    "choice.HOME_BONUS": (0, 0.1),
    "choice.SHARES_BONUS": (0.1, 0.4),
    "choice.DISPLACED_BONUS": (0.1, 0.4),
    "decision.MAX_STRENGTH": (0.8, 0.95),
    "decision.SHARES_CHANGE": ((0.1, 0.25), (0.3, 0.45)),
    "evidence.MARGIN_KEPT": ((0.9, 0.75), (1.05, 0.9)),
    "evidence.DISAGREEMENT_GROWTH": ((1.5, 3), (3, 6)),
    "evidence.OUTSIDE_BEFORE": ((0.2, 0.4), (0.5, 0.7)),
    "evidence.OUTSIDE_AFTER": ((0.15, 0.05), (0.4, 0.2)),
    "refinement.ROUNDS": (4, 16),
    "refinement.BALANCE": (0.5, 0.9),
}
CONSTANTS = EARLY | LATE


@lru_cache(maxsize=1)
def studied(data_set: str, name: str) -> tuple:
    """A task, and all that a fit learns about it before the late constants come in."""
    task, decide = real_data.load_task(data_set, name), AutoMethod._alignment
    with mock.patch.object(AutoMethod, "_alignment", autospec=True, side_effect=decide) as spy:
        ours(task)
    return task, spy.call_args.args


def scored(data_set: str, name: str, changes: dict) -> float:
    task, learnt = studied(data_set, name)
    with ExitStack() as patches:
        for constant, value in changes.items():
            patches.enter_context(mock.patch(f"dkalign.alignment.auto.{constant}", value))
        if not changes.keys() & EARLY.keys():
            reusing = mock.patch.object(
                AutoMethod, "align", lambda *_: AutoMethod._alignment(*learnt)
            )
            patches.enter_context(reusing)
        return score(data_set, task, *ours(task))


class Scores:
    """Mean scores of a set under changed constants, kept in a JSON Lines file if one is given."""

    def __init__(self, cache: Path | None) -> None:
        lines = cache.read_text().splitlines() if cache and cache.exists() else []
        self.cache, self.known = cache, dict(map(json.loads, lines))

    def means(self, data_set: str, variants: list[dict]) -> np.ndarray:
        names = real_data.task_names(data_set, TASKS_PER_SET.get(data_set))
        return np.mean([[self.of(data_set, n, each) for each in variants] for n in names], axis=0)

    def of(self, *arguments: object) -> float:
        key = json.dumps(arguments)
        if key not in self.known:
            self.known[key] = scored(*arguments)
            if self.cache:
                with self.cache.open("a") as file:
                    print(json.dumps([key, self.known[key]]), file=file)
        return self.known[key]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, help="a JSON Lines file of scores, to resume from")
    scores, sets = Scores(parser.parse_args().cache), list(real_data.DATA_SETS)
    warnings.simplefilter("ignore")

    variants = [each for c, (a, b) in CONSTANTS.items() for each in ({}, {c: a}, {c: b})]
    table = np.array([scores.means(s, variants) for s in sets]).reshape(len(sets), -1, 3)
    picks = (table.sum(axis=0) - table).argmax(axis=2)  # A tie keeps the shipped value.
    left_out = np.take_along_axis(table, picks[:, :, None], axis=2)[:, :, 0].mean(axis=0)
    print("| Constant | Tried | Mean, lower | Mean, higher | Left out |\n|---|---|--:|--:|--:|")
    for index, (constant, (lower, higher)) in enumerate(CONSTANTS.items()):
        figures = (*table[:, index, 1:].mean(axis=0), left_out[index])
        print(f"| `{constant}` | {lower}; {higher} |", " | ".join(f"{f:.1f}" for f in figures), "|")

    together = []
    for data_set, own in zip(sets, picks, strict=True):
        changes = {c: CONSTANTS[c][p - 1] for c, p in zip(CONSTANTS, own, strict=True) if p}
        together.append(scores.means(data_set, [changes])[0])
    print("\n| Constants |", " | ".join(sets), "| mean |\n|---|" + "--:|" * (len(sets) + 1))
    for name, row in {"as shipped": table[:, 0, 0], "chosen on the others": together}.items():
        print(f"| {name} |", " | ".join(f"{f:.1f}" for f in [*row, np.mean(row)]), "|")


if __name__ == "__main__":
    main()
