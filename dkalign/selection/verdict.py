"""What the model says of itself: what it chose, how sure it is, and what it would warn of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dkalign.core.domains.index import TARGET, DomainIndex
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.errors import option, warn
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import hard_labels, probabilities
from dkalign.selection.by_class import by_class
from dkalign.selection.candidates import UNMOVED
from dkalign.selection.decision import Decision, Given, can_align, decide
from dkalign.selection.estimate import Signs, expectation, signs_of, sureness
from dkalign.selection.fits import DefaultFit, DomainFit
from dkalign.selection.kernel_maps import KERNEL_MAPS
from dkalign.selection.self_training import strength_of
from dkalign.selection.shift import Shift
from dkalign.selection.source import SourceModel

Verdict = dict[str, Any]
_CLEAR_WEIGHT = 0.8
_NOTABLE_DISAGREEMENT = 0.1
_NOTABLE_LABEL_SHIFT = 0.5
_NAMED_DOMAINS = 3
_SOURCE_ROWS, _POOLED_FITS = 384, 64


def verdict_on(decision: Decision, shift: Shift, novel: float) -> tuple[Verdict, Signs]:
    """Plain values, which docs/default.md explains; and the estimate's signs.

    The `novel` rows are not in `shift`.
    """
    source, framed, steps = shift.source, decision.frame.framed, decision.steps
    classes = source.coding.has_classes
    trained = sum(steps.get(name, 0) for name in ("self-trained", "previous"))
    signs = signs_of(framed, decision.scores) | {
        "aligned": float(can_align(shift)),
        "moved": sum(w for name, w in decision.weights.items() if name not in UNMOVED),
        "self_trained": trained * strength_of(shift),
        "own shares": steps.get("own shares", 0.0),
        "labels": 0 if shift.known is None else len(shift.known),
        "novel": novel,
    }
    signs |= decision.checked
    disagreement = [
        _disagreement(each.scores, decision.scores, classes)
        for each in decision.candidates.values()
    ]
    signs["consensus"] = 1 - float(np.mean(disagreement))
    learners = dict(zip(source.members, framed.weights.mean(axis=1).tolist(), strict=True))
    later = {
        name: steps[name] for name in ("relearnt", "previous", *KERNEL_MAPS) if steps.get(name)
    }
    weights = {
        name: w * (1 - min(sum(later.values()), 1)) for name, w in decision.weights.items()
    } | later
    if own := signs["own shares"]:
        weights = {name: w * (1 - own) for name, w in weights.items()}
        weights["shares and scaling"] = weights.get("shares and scaling", 0) + own
        signs["moved"] += own * (1 - signs["moved"])
    verdict: Verdict = {
        "chosen": max(weights, key=weights.__getitem__),
        "weights": weights,
        "learners": learners,
        "label_shift": shift.unmoved.mixture.explained,
        "self_training": signs["self_trained"],
        "source_score": source.held_out["score"],
        "novel_share": novel,
        "warning": _warning(decision, shift),
        **expectation(signs),
    }
    if isinstance(source.coding.task, Classification):
        chances = probabilities(decision.scores, decision.sharpness)
        verdict = by_class(source.coding.task, chances, verdict)
        verdict["source_shares"] = source.priors
        verdict["target_shares"] = hard_labels(decision.scores).mean(axis=0)
    statement = f"{_done(decision, shift, verdict)}. Sureness: {verdict['sureness']}."
    return {"statement": statement, **verdict}, signs


def as_on_source(source: SourceModel, sample: Sample) -> tuple[Verdict, Signs]:
    """Until a target comes, all that is known is how the model does on a `sample` of the source."""
    shift = Shift(source, sample.thinned(_SOURCE_ROWS, source.seed, "verdict").rows)
    plain = Given("population", without=("shares", "self-training", "words"))
    verdict, signs = verdict_on(decide(shift, plain), shift, 0)
    statement = "Learnt the sources, and will give each target its own map when it comes."
    return verdict | {"statement": statement}, signs | {"aligned": 0.0}


def of_small_domains(
    source: SourceModel, decided: Sequence[DomainFit], scaled: float
) -> tuple[Verdict, Signs]:
    """For the pooled target, and the targets that are too small to decide on.

    Any of them may be unlike all the others, so nothing better than a guess is promised.
    """
    decided = decided[:: len(decided) // _POOLED_FITS + 1]
    weights, alike = {"unadapted": 1 - scaled, "scaling": scaled}, np.ones(len(decided))
    verdict, signs = (
        _pooled(each, alike) for each in zip(*((e.verdict, e.signs) for e in decided), strict=True)
    )
    chosen = max(weights, key=weights.__getitem__)
    done = "Kept the source's model" if scaled < 0.5 else "Moved each target by its moments"
    own = {"chosen": chosen, "weights": weights, "self_training": 0.0, "novel_share": 0.0}
    statement = f"{done}, with too few rows of each to decide on. Sureness: low."
    return _unsure(source, verdict | own | {"statement": statement}), signs | {"aligned": 0.0}


def verdict_of(state: DefaultFit, domain_index: DomainIndex) -> Verdict:
    """The only target's, or the mean of all targets' by rows; with each one's in "domains"."""
    codes = domain_index.side(source=False).tolist()
    rest = state.fits[TARGET].verdict
    if not codes:
        return {**rest, "domains": {}}
    if codes != [TARGET] and "expected_range" in rest:
        rest = _unsure(state.source, rest)
    own = {domain_index.name(k): state.fits[k].verdict if k in state.fits else rest for k in codes}
    if len(own) == 1:
        return {**next(iter(own.values())), "domains": own}
    decided = [code for code in codes if code in state.fits]
    others = domain_index.rows[codes].sum() - domain_index.rows[decided].sum()
    verdicts = [*(state.fits[code].verdict for code in decided), rest]
    verdict = _pooled(verdicts, np.r_[domain_index.rows[decided], others])
    moved = sum(each["chosen"] not in UNMOVED for each in own.values())
    trained = sum(each.get("self_training", 0) > 0 for each in own.values())
    verdict["statement"] = (
        f"Gave each of {len(own):,} targets its own map: aligned {moved:,} of them, and "
        f"self-trained on {trained:,}. Sureness: {verdict['sureness']}."
    )
    return verdict | {"domains": own}


def announce(
    state: DefaultFit, domain_index: DomainIndex, codes: Sequence[int], only_novel: bool
) -> None:
    """Warn of what the fits of these targets found, naming the first few."""
    for key in ("novel_share", *(() if only_novel else ("warning", "caution"))):
        found = [code for code in codes if state.fits[code].verdict.get(key)]
        for code in found[:_NAMED_DOMAINS]:
            value, name = state.fits[code].verdict[key], domain_index.names[code]
            message = novelty_warning(value) if key == "novel_share" else value
            others = len(found) - _NAMED_DOMAINS if code in found[_NAMED_DOMAINS - 1 : -1] else 0
            more = f" (and {others:,} more)" if others else ""
            warn(message if code == TARGET else f"{name!r}{more}: {message}", topic=key)


def _unsure(source: SourceModel, verdict: Verdict) -> Verdict:
    """With a range that reaches as far as a guess."""
    low, high = verdict["expected_range"]
    if source.coding.has_classes:
        low = min(low, math.floor(100 / source.coding.width) / 100)
    else:
        high = max(high, float(source.coding.unit.mean()))
    return verdict | {"expected_range": [low, high], "sureness": "low"}


def novelty_warning(share: float) -> str:
    return (
        f"About {share:.0%} of the target's rows are like no class of the source, so they may be "
        "of a new one, and their predictions wrong. Their novelty shows which they are, and "
        "`suggest` asks about them."
    )


def _pooled(verdicts: Sequence[Any], weights: Array, fill: bool = False) -> Any:
    """The weighted mean of numbers, and the heaviest one's words. With `fill`, a gap is zero."""
    first = verdicts[int(weights.argmax())]
    if isinstance(first, dict):
        mean = {}
        for key in dict.fromkeys(key for each in verdicts for key in each):
            has = np.array([fill or key in each for each in verdicts])
            values = [each.get(key, 0.0) for each, held in zip(verdicts, has, strict=True) if held]
            mean[key] = _pooled(values, weights[has] + 1e-9, key == "weights")
        if "expected_range" in mean:
            mean["chosen"] = max(mean["weights"], key=mean["weights"].__getitem__)
            mean |= {"sureness": sureness(mean), "warning": mean["warning"] or None}
        return mean
    if any(each is None or isinstance(each, str) for each in verdicts):
        return next((each for each in (first, *verdicts) if isinstance(each, str)), None)
    if len({np.shape(each) for each in verdicts}) > 1:  # One was fitted before a class was added.
        return first
    numbers = np.average(verdicts, axis=0, weights=weights)
    return numbers if isinstance(first, np.ndarray) else numbers.tolist()


def _done(decision: Decision, shift: Shift, verdict: Verdict) -> str:
    others = {
        "relearnt": "Learnt from the target's own labels",
        "previous": "Followed the drift from the previous model",
        "shares and scaling": "Scaled the target's columns, allowing for its own class proportions",
        "kot": "Moved the source onto the target's leading kernel directions by KOT",
        "kwc": "Moved the source onto the target's leading kernel directions by KWC",
    }
    text = others.get(verdict["chosen"], decision.frame.sentence)
    if can_align(shift) or verdict["chosen"] != "unadapted":
        text += f" (weight {verdict['weights'][verdict['chosen']]:.2f})"
    else:
        text += ", as there are too few distinct target rows to align"
    if shift.known is not None:
        text += f", corrected it with {len(shift.known):,} target labels"
    if verdict["self_training"] or "words" in decision.steps:
        text += ", then self-trained on the target" + " and its own words" * (
            "words" in decision.steps
        )
    return text


def _disagreement(scores: Array, final: Array, classes: bool) -> float:
    """The share of rows with another class, or of the outputs' variance that the two differ by."""
    if classes:
        return float(np.mean(scores.argmax(axis=1) != final.argmax(axis=1)))
    return min(float(np.mean((scores - final) ** 2)), 1.0)


def _warning(decision: Decision, shift: Shift) -> str | None:
    """Only where the choice matters: alignment was rejected, and would have changed much."""
    explained = shift.unmoved.mixture.explained
    moving = {name: each for name, each in decision.candidates.items() if name not in UNMOVED}
    if not moving or explained < _NOTABLE_LABEL_SHIFT:
        return None
    if sum(decision.weights[name] for name in moving) > 1 - _CLEAR_WEIGHT:
        return None
    if (
        np.median([_disagreement(e.scores, decision.scores, True) for e in moving.values()])
        < _NOTABLE_DISAGREEMENT
    ):
        return None
    return (
        "Alignment is expected to hurt on this target, so the model leaves it out. A change in "
        f"the class proportions explains {explained:.0%} of the shift. A few target labels would "
        f"settle it. To align regardless, pass {option('shift', 'instrument')}."
    )
