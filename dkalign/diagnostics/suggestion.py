"""The rows whose labels would do most to correct a model."""

from __future__ import annotations

import numpy as np

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.core.geometry.novelty import RARE
from dkalign.core.repeats import row_hashes
from dkalign.core.tasks import Classification
from dkalign.diagnostics.novelty import novelty_of
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.scores import probabilities
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale
from dkalign.selection.fits import DefaultFit
from dkalign.selection.shares.labellings import Labellings
from dkalign.selection.shift import Shift

_POOL_ROWS = 8192
_POOL_BYTES = 2**27
_FEATURES = 64
_SETTLING_ROWS = 1024
_SETTLED = 0.002  # The share of rows on which two labellings still differ.
_TRUST = 0.7  # A label rules out most of a disagreement, but may be wrong or untypical.
_NOVEL_SHARE = (0.2, 0.5)
_PRIOR_PRECISION = 2.0
_SOFTENING = 0.8  # On a shifted target the boundary may be some way from where it should be.


def suggest(model: Model, rows: Rows, codes: Rows, count: int) -> Array:
    """Positions, best first, from a bounded pool. Copies come last, and rows with labels never."""
    seen = model.memory.seen if model.memory else None
    known = len(seen.digests) if seen else 0
    size = max(min(_POOL_ROWS, int(_POOL_BYTES / max(rows.row_bytes, 1))), 2 * count + known)
    positions = draw_indices(len(rows), size, model.seed, "suggest")
    pool, domains = take("rows", rows, positions), take("domains", codes, positions)
    pool = in_scale(model.schema, pool, domains)
    scaled = model.normalise(pool, domains)
    features = _balanced_features(model.features(scaled, domains))
    repeated, labelled = _needless(model, pool)
    doubt = np.ones(len(positions))
    if isinstance(model.task, Classification) and model.head is not None:
        chances = probabilities(model.scores(scaled, domains), _SOFTENING * model.head.sharpness)
        doubt = np.prod(np.partition(chances, -2, axis=1)[:, -2:], axis=1)
    needless = repeated | labelled
    first = _novel(model, scaled, domains, needless, count)
    needless[first] = True
    first = np.r_[first, _settling(model, scaled, domains, needless, count - len(first))]
    labelled[first] = True
    picks = most_informative(features, doubt, labelled, needless, count - len(first))
    return positions[np.r_[first, picks[~labelled[picks]]]]


def _settling(model: Model, rows: Block, codes: Array, needless: Array, count: int) -> Array:
    """Rows that tell a domain's possible maps and class shares apart. Domains take turns."""
    state, found = model.alignment.statistics, [np.empty(0, np.intp)]
    if not isinstance(state, DefaultFit) or state.source.shares is None:
        return found[0]
    names, sizes = np.unique(codes[~needless], return_counts=True)
    most = max(count // state.source.coding.width, 1)
    for code in names[np.argsort(-sizes, kind="stable")[:most]].tolist():
        own = np.flatnonzero((codes == code) & ~needless)
        own = own[draw_indices(len(own), _SETTLING_ROWS, model.seed, "settle")]
        if labellings := Shift(state.source, state.source.view(rows[own])).labellings:
            scores = state.fit_of(code, False).scores(state.source, rows[own])
            answer = probabilities(scores, state.source.sharpness)
            found.append(own[most_telling(labellings, answer, count)])
    turns = np.concatenate([np.arange(len(each)) for each in found])
    return np.concatenate(found)[np.argsort(turns, kind="stable")[:count]]


def most_telling(labellings: Labellings, answer: Array, count: int) -> Array:
    """Greedily, the rows on which most pairs of labellings differ that no earlier pick splits.

    This is EC², by Golovin, Krause and Ray 2010. The model's own `answer` is one of them.
    """
    each = np.r_[labellings.each, answer.T[None].astype(np.float32)]
    weights = np.sqrt(labellings.weights)  # Their evidence is too sure of itself.
    weights = np.r_[weights, weights.sum() / 2]
    weights /= weights.sum()
    differ = np.array([np.abs(each - one).sum(axis=1) / 2 for one in each]).reshape(-1, len(answer))
    doubts, picks = np.outer(weights, weights).ravel() * differ.mean(axis=1), list[int]()
    while len(picks) < min(count, len(answer)) and doubts.sum() > _SETTLED:
        gains = doubts @ differ
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        doubts *= 1 - _TRUST * differ[:, picks[-1]]
    return np.array(picks, np.intp)


def _novel(model: Model, rows: Block, codes: Array, needless: Array, count: int) -> Array:
    """Rows from all over the part that is like no class, which a confident model would skip."""
    state = model.alignment.statistics
    if not isinstance(state, DefaultFit):
        return np.empty(0, np.intp)
    suspect = [code for code, fit in state.fits.items() if fit.verdict.get("novel_share")]
    if not len(asked := np.flatnonzero(np.isin(codes, suspect) & ~needless)):
        return asked
    asked = asked[novelty_of(model)(rows[asked], codes[asked])[:, 0] > RARE]
    places = int(np.ceil(count * np.clip(len(asked) / len(codes), *_NOVEL_SHARE)))
    return asked[draw_indices(len(asked), places, model.seed, "novel")]


def most_informative(
    features: Array, doubt: Array, known: Array, needless: Array, count: int
) -> Array:
    """Greedy A-optimal design for a linear correction of the scores.

    A label on row i adds `doubt[i]` of precision along its features. Each pick removes the most
    variance from all rows, of which the doubtful count most, since they may change class.
    """
    rooted = features * np.sqrt(doubt)[:, None]
    precision = _PRIOR_PRECISION * np.eye(features.shape[1]) + rooted[known].T @ rooted[known]
    mattering = rooted * np.sqrt(doubt)[:, None]
    values, vectors = np.linalg.eigh(mattering.T @ mattering)
    root = vectors * np.sqrt(values.clip(0))
    spread = rooted @ np.linalg.inv(precision)
    rank, picks = np.where(known, -2.0, np.where(needless, -1.0, 1.0)), []
    for _ in range(min(count, len(features))):
        variances = np.einsum("ij,ij->i", spread, rooted)
        gains = np.square(spread @ root).sum(axis=1) / (1 + variances)
        pick = int(np.argmax(np.where(rank > 0, gains, rank)))
        picks.append(pick)
        rank[pick] = -np.inf
        spread -= np.outer(spread @ rooted[pick] / (1 + variances[pick]), spread[pick])
    return np.array(picks, np.intp)


def _balanced_features(features: Array) -> Array:
    """The leading principal components, of mean length one, and a one for the offset."""
    centred = features - features.mean(axis=0, dtype=np.float64)
    if centred.shape[1] > _FEATURES:
        from sklearn.utils.extmath import randomized_svd

        centred = centred @ randomized_svd(centred, _FEATURES, random_state=0)[2].T
    size = np.sqrt(np.square(centred).sum(axis=1).mean()) or 1.0
    return np.c_[centred * (np.sqrt(2) / size), np.ones(len(centred))]


def _needless(model: Model, pool: Block) -> tuple[Array, Array]:
    """Which rows repeat an earlier one, and which the model has a label for."""
    repeated, labelled = np.zeros((2, pool.shape[0]), bool)
    if model.schema.kind != "object":
        hashes = row_hashes(pool)
        repeated[:] = True
        repeated[np.unique(hashes, return_index=True)[1]] = False
        if model.memory and model.memory.seen:
            labelled = model.memory.seen.are_labelled(pool)
    return repeated, labelled
