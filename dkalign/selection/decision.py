"""From the candidates to one model of a domain: weigh the frames, weigh the refinements, distil."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from dkalign.blocks.engine import meanwhile
from dkalign.core.blends import Composed, blend
from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.problem import Domain
from dkalign.core.projection import RowMap
from dkalign.learners.ensemble import averaged
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.scores import confidence, hard_labels, sharpness_for
from dkalign.selection import correction, selector, signals
from dkalign.selection.candidates import CANDIDATES, UNMOVED, Candidate, unadapted
from dkalign.selection.frames import mixed
from dkalign.selection.kernel_maps import KERNEL_MAPS, kernel_mapped
from dkalign.selection.pairs import paired_candidates, reweighed_by_pairs
from dkalign.selection.self_training import SELF_TRAINING, self_trained, strength_of
from dkalign.selection.shares.weighing import with_own_shares
from dkalign.selection.shift import MappedRows, Shift
from dkalign.selection.vocabulary import WordRidge, own_words

_CONTINUITY = 0.15  # In agreement between neighbours.
_DRIFTING_STRENGTH = 0.5
_SAME_CLASSES = 0.99


@dataclass(frozen=True)
class Given:
    """What is known of a domain beside its rows' place in the view.

    `raw` are the rows before the view, and `whole` all of an only target's, at a fit. `pairs` are
    standards in the frame and in the view. `previous` are the scores of a stream's last decision,
    if the domain is drifting on from it. Benchmarks go `without` some parts.
    """

    shift: str | None = None
    pairs: tuple[Block, Block] | None = None
    previous: Array | None = None
    whole: Domain | None = None
    raw: Block = None
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Decision:
    """The `learners`' weights, an `offset`, a `correction` and any `relearnt` trees give these
    `scores`, which `sharpness` calibrates.

    The `candidates` have these `weights`, and `frame` is their mean. `steps` are the weights of
    what was done after that. `checked` is what any labels say of the result.
    """

    learners: Array
    offset: Array | float
    correction: RowMap | None
    relearnt: RowMap | None
    scores: Array
    sharpness: float
    frame: Candidate
    candidates: dict[str, Candidate]
    weights: dict[str, float]
    steps: dict[str, float]
    checked: dict[str, float]

    @property
    def chosen(self) -> str:
        return max(self.weights, key=self.weights.__getitem__)


def can_align(shift: Shift) -> bool:
    classes = int(np.count_nonzero(shift.source.priors)) * shift.source.coding.has_classes
    return len(shift) >= max(FEWEST_ROWS, 2 * classes)


def decide(shift: Shift, given: Given) -> Decision:
    """Weigh the frames, then correct the best one's scores by labels and by the target's shape."""
    refines = can_align(shift) and not len(correction.new_classes(shift))
    learns_words = refines and shift.source.has_words and "words" not in given.without
    with meanwhile(partial(WordRidge.of, shift)) if learns_words else nullcontext() as word_ridge:
        return _decided(shift, given, refines, word_ridge)


def _decided(
    shift: Shift, given: Given, refines: bool, word_ridge: Callable[[], WordRidge] | None
) -> Decision:
    candidates, weights = _weighed_frames(shift, given)
    frame = _mean_frame(shift, [*candidates.values()], weights)
    first, steps, kept = frame.scores, dict[str, float](), 1.0
    added: list[tuple[RowMap, float]] = []
    trees = None
    if relearnt := correction.relearnt(shift, given.raw):
        options = np.array([first, relearnt[1]])
        kept, share = selector.pruned(correction.reweighed(shift, options, np.r_[1.0, 0])).tolist()
        first, steps["relearnt"] = kept * first + share * relearnt[1], share
        trees = blend([(relearnt[0], share)]) if share else None

    scores, checked = plain_scores(shift, first) if word_ridge else first, {}
    if shift.known is not None:
        scores, held_out = correction.corrected(shift, scores)
        checked = correction.checked(shift, held_out)
    unrefined = scores
    if refines and strength_of(shift) and "self-training" not in given.without:
        scores, taken = _refined(shift, frame, scores, given)
        steps |= taken
    sharpness = _sharpness(shift, scores, unrefined, steps)
    named = dict(zip(candidates, weights.tolist(), strict=True))
    if refines and "previous" not in steps and (moved := free_to_move(shift, given, named)):
        scores, steps["own shares"] = with_own_shares(frame.framed, scores, sharpness, moved)
    scores = correction.with_new_classes(shift, scores, frame.framed)

    if "previous" in steps:  # The learners have been left behind, and would only add their noise.
        kept, first, trees = 0.0, 0 * first, None
    if scores is not first:  # Only what was added to the learners' scores rests on the sample.
        ridge, found = shift.ridge.imitating(scores - first)
        scores, added = first + found, [*added, (ridge, 1.0)]
    learners, offset = kept * frame.framed.weights, kept * frame.offset
    if word_ridge:
        learnt = Composed(frame.framed.column_map, averaged(shift.source.members, learners))
        words = own_words(
            shift, word_ridge(), blend([(learnt, 1.0), *added], offset), scores, given.whole
        )
        scores, added, steps["words"] = scores + words(shift.rows), [*added, (words, 1.0)], 1.0

    sharpness = _sharpness(shift, scores, unrefined, steps)
    model = blend(added) if added else None
    return Decision(
        learners, offset, model, trees, scores, sharpness, frame, candidates, named, steps, checked
    )


def _sharpness(shift: Shift, scores: Array, unrefined: Array, steps: dict[str, float]) -> float:
    """Refinements sharpen scores without making them surer."""
    if any(weight for name, weight in steps.items() if name != "relearnt"):
        return sharpness_for(scores, confidence(unrefined, shift.source.sharpness))
    return shift.source.sharpness


def free_to_move(shift: Shift, given: Given, weights: dict[str, float]) -> float:
    """The shares model has a map of its own. That counts as far as one is needed, and not known.

    It counts in full where it did better on left-out sources than no map did.
    """
    if "own shares" in given.without or max(weights, key=weights.__getitem__).startswith("paired"):
        return 0.0
    if given.shift != "population" and shift.source.shares and shift.source.shares.lead > 0:
        return 1.0
    return sum(weight for name, weight in weights.items() if name not in UNMOVED)


def plain_scores(shift: Shift, scores: Array) -> Array:
    """What documents' own words start from, where nothing else refines their scores."""
    return scores if strength_of(shift) else kernel_mapped(shift, scores, "mean")


def _weighed_frames(shift: Shift, given: Given) -> tuple[dict[str, Candidate], Array]:
    """The selector's weights, as the user's word, standards and target labels then change them."""
    names = [name for name in CANDIDATES if name not in given.without and can_align(shift)]
    if given.shift:
        names = [name for name in names if (name in UNMOVED) == (given.shift == "population")]
    elif "unadapted" in names and signals.is_alike(shift):
        names = ["unadapted"]
    elif shift.source.held_out.get("needs a move") and shift.known is None:
        names = [name for name in names if name not in UNMOVED]
    found = {name: each for name in names if (each := CANDIDATES[name](shift))}
    candidates, weights = found or {"unadapted": unadapted(shift)}, np.ones(1)
    if len(candidates) > 1:
        model = "frame" if shift.source.coding.has_classes else "frame of outputs"
        target = signals.of_target(shift)
        weights = selector.weights(
            model, (target | signals.of_candidate(*e) for e in found.items())
        )
        if "scaling" in found and _only_nearer(found["scaling"], shift):
            weights = np.array([float(name == "scaling") for name in found])
    if given.pairs is not None:
        candidates |= paired_candidates(shift, *given.pairs)
        weights = selector.pruned(reweighed_by_pairs(candidates, weights, *given.pairs))
    if shift.known is not None and len(candidates) > 1:
        scores = np.array([each.scores for each in candidates.values()])
        weights = selector.pruned(correction.reweighed(shift, scores, weights))
    return candidates, weights


def _only_nearer(moved: Candidate, shift: Shift) -> bool:
    """A move that changes no class costs nothing, and features and novelty are better for it."""
    if not shift.source.coding.has_classes:
        return False
    same = np.mean(moved.scores.argmax(axis=1) == shift.unmoved.scores.argmax(axis=1))
    return bool(same > _SAME_CLASSES and 2 * moved.framed.mixture.left < shift.unmoved.mixture.left)


def _mean_frame(shift: Shift, candidates: Sequence[Candidate], weights: Array) -> Candidate:
    best, used = (
        candidates[int(weights.argmax())],
        [candidates[at] for at in np.flatnonzero(weights).tolist()],
    )
    column_map = mixed([each.framed.column_map for each in used], weights[weights > 0])
    framed = best.framed if column_map is best.framed.column_map else MappedRows(shift, column_map)
    offsets = (weight * each.offset for each, weight in zip(candidates, weights, strict=True))
    return Candidate(best.sentence, framed, sum(offsets))


def refinements(
    shift: Shift, scores: Array, without: tuple[str, ...] = (), labelled: bool = False
) -> dict[str, Array]:
    """The scores as they are, after each kernel map, and self-trained with or without labels."""
    ways = {name: way for name, way in SELF_TRAINING.items() if name not in without}
    maps = {k: kernel_mapped(shift, scores, e) for k, e in KERNEL_MAPS.items() if k not in without}
    # Among words, the plain projection starts self-training a little better than either map.
    start = kernel_mapped(shift, scores, "mean") if shift.is_sparse else scores
    trained = self_trained(shift, start, [*ways.values()], labelled=labelled)
    return {"unrefined": scores, **maps, **dict(zip(ways, trained, strict=True))}


def refinement_signals(frame: Candidate, options: dict[str, Array]) -> list[dict[str, float]]:
    shift = frame.framed.shift
    trained = [options[name] for name in SELF_TRAINING if name in options]
    target = signals.of_target(shift) | signals.of_shares(shift, options["unrefined"], trained)
    return [
        target
        | {
            name: 1.0,
            "self-trained": float(name in SELF_TRAINING),
            "mapped": float(name in KERNEL_MAPS),
        }
        | signals.of_scores(frame.framed, each)
        for name, each in options.items()
    ]


def _refined(
    shift: Shift, frame: Candidate, plain: Array, given: Given
) -> tuple[Array, dict[str, float]]:
    """`plain` are the frame's scores, after any labels have corrected them."""
    options = refinements(shift, frame.scores, given.without)
    weights = selector.weights("refinement", refinement_signals(frame, options))
    if shift.known is not None:
        weights = selector.pruned(
            correction.reweighed(shift, np.array([*options.values()]), weights)
        )
    shares = dict(zip(options, weights.tolist(), strict=True))
    steps = {name: shares[name] for name in KERNEL_MAPS if name in shares}
    scores, steps["self-trained"] = plain, sum(shares.get(name, 0.0) for name in SELF_TRAINING)
    if weights[0] < 1:
        if shift.known is not None:
            options = refinements(shift, plain, given.without, labelled=True)
        scores = np.tensordot(weights, [*options.values()], 1)
    if given.previous is not None and strength_of(shift) >= _DRIFTING_STRENGTH:
        # Where several labellings are clean, drift keeps to the same one.
        (followed,) = self_trained(shift, given.previous, [SELF_TRAINING["like shares"]], anchor=0)
        new, old = (shift.graph.agreement(hard_labels(each)) for each in (scores, followed))
        differs = np.mean(followed.argmax(axis=1) != scores.argmax(axis=1)) > 0.02
        if differs and old > new - _CONTINUITY:
            scores, steps = followed, {"previous": 1.0}
    if shift.known is not None and scores is not plain:
        scores = correction.corrected(shift, scores)[0]  # Neighbours may have outvoted a label.
    return scores, steps
