"""From the `state.json` of format 2 to that of format 3. The pieces stay as they are."""

from __future__ import annotations

from typing import Any


def migrated(state: dict[str, Any], has_classes: bool) -> dict[str, Any]:
    """Format 2 did not count by class, so recall and precision begin with the next label."""
    pieces, last = state["pieces"], state["last"]
    sums, tally = pieces["tally"], None
    if rows := sums["rows"]:
        losses = [sums["loss"] / rows, sums["frozen_loss"] / rows]
        if has_classes:
            right = [1 - loss for loss in losses]
            mean: dict[str, Any] = {"right": [right]}
            scatter: dict[str, Any] = {"right": [[rows * each * (1 - each) for each in right]]}
        else:
            mean = {"label": [[[sums["mean"]]]], "squared error": [[losses]]}
            scatter = {"label": [[[sums["scatter"]]]], "squared error": [[[0.0, 0.0]]]}
        tally = {"count": [rows], "mean": mean, "scatter": scatter, "confusion": []}
    if last is not None:
        drafts = {last["draft"]: f"{last['entries'][-1]['file']}.csv"} if last["draft"] else {}
        last = {"entries": last["entries"], "receipt": {"stamp": last["stamp"]}, "drafts": drafts}
    return {**state, "format_version": 3, "pieces": {**pieces, "tally": tally}, "last": last}
