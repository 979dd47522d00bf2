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

_POOL_ROWS = 8192
_POOL_BYTES = 2**27
_FEATURES = 64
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
    picks = most_informative(features, doubt, labelled, repeated | labelled, count)
    novel = _novel(model, scaled, domains, repeated | labelled, count)
    picks = np.r_[novel, picks[~labelled[picks] & ~np.isin(picks, novel)]]
    return positions[picks[:count]]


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
