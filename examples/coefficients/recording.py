"""Run the default's steps on every task, and note each option's signals beside how well it did."""

import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from coefficients.tasks import trials
from dkalign import AlignedClassifier, AlignedRegressor
from dkalign.core.geometry.counts import are_amounts, are_counts, log_counts
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification, Regression
from dkalign.learners.coding import Coding
from dkalign.pipeline.scales import in_scale
from dkalign.selection import Auto, signals, views
from dkalign.selection.candidates import CANDIDATES
from dkalign.selection.decision import (
    Given,
    can_align,
    decide,
    free_to_move,
    plain_scores,
    refinement_signals,
    refinements,
)
from dkalign.selection.domain import fitted_domain, shift_of
from dkalign.selection.frames import ColumnMoments, placed
from dkalign.selection.self_training import strength_of
from dkalign.selection.shares import weighing
from dkalign.selection.vocabulary import WordRidge, own_words

warnings.simplefilter("ignore")


def view_records(data_set):
    """A view's worth is that of the probe in it, with the target as it is and scaled."""
    rows = []
    for at, trial in enumerate(trials(data_set)):
        for number, task in enumerate(trial.tasks):
            if number and task.name not in ("artefact in few", "noise"):
                continue
            inputs = _inputs(task, trial.sample_domain)
            offered = views.offered_views(inputs, list(views.VIEWS))
            for name, view in offered.items() if len(offered) > 1 else ():
                probe, viewed = inputs.probe(view), view.unclipped(inputs.target.rows)
                clipping = view.column_map.clipping()
                scaling = placed(
                    ColumnMoments.of(probe.sample.rows),
                    ColumnMoments.of(viewed),
                    clipping,
                    "diagonal",
                )
                plain, scaled = (
                    _worth(data_set, task, inputs.coding, probe(e(viewed)))
                    for e in (clipping, scaling)
                )
                known = _known(data_set, task, f"{at}.{number}", (max(plain, scaled) + scaled) / 2)
                rows.append(views.view_signals(inputs, name, view) | known)
    return pd.DataFrame(rows)


def trained(data_set):
    """Each trial's tasks, with what a fit learnt from their source."""
    found = []
    for trial in trials(data_set):
        task = trial.tasks[0]
        method = Auto(without=("self-training", "words"))
        model = (AlignedRegressor if task.is_regression else AlignedClassifier)(method)
        state = model.fit(task.X, task.y, task.Xt, sample_domain=trial.sample_domain).state_
        found.append((state.alignment.statistics.source, state.schema, trial.tasks))
    return found


def candidate_records(data_set, fits):
    """Every frame, and every refinement in every frame."""
    rows = []
    for key, task, source, sample in _studies(fits):
        shift = shift_of(source, sample, None)[0]
        task, target = _distinct(task, sample), signals.of_target(shift)
        word_ridge = cache(partial(WordRidge.of, shift))
        for name, propose in CANDIDATES.items() if can_align(shift) else ():
            if (candidate := propose(shift)) is None:
                continue
            options = (
                refinements(shift, candidate.scores)
                if strength_of(shift)
                else {"": candidate.scores}
            )
            found = refinement_signals(candidate, options) if strength_of(shift) else [target]
            found[0] = found[0] | signals.of_candidate(name, candidate) | {"unrefined": 1.0}
            for scores, own in zip(options.values(), found, strict=True):
                if source.has_words:
                    scores = plain_scores(shift, scores)
                    scores = scores + own_words(shift, word_ridge(), None, scores, None)(shift.rows)
                worth = _worth(data_set, task, source.coding, scores)
                rows.append(own | _known(data_set, task, key, worth) | {"frame": name})
    return pd.DataFrame(rows)


def share_records(data_set, fits):
    """Each weight for the shares model's answer, after all that comes before it."""
    rows = []
    for key, task, source, sample in _studies(fits):
        shift = shift_of(source, sample, None)[0]
        if not (can_align(shift) and shift.labellings) or signals.is_alike(shift):
            continue
        before = decide(shift, Given(without=("own shares",)))
        framed, task = before.frame.framed, _distinct(task, sample)
        doubt = weighing.doubt_of(framed, before.scores)
        doubt *= free_to_move(shift, Given(), before.weights)
        for own in weighing.level_signals(framed) if doubt else ():
            scores = weighing.averaged(framed, before.scores, before.sharpness, doubt * own["own"])
            rows.append(
                own | _known(data_set, task, key, _worth(data_set, task, source.coding, scores))
            )
    return pd.DataFrame(rows)


def decision_records(data_set, fits):
    """The signs of each whole decision, beside its accuracy or its mean absolute error."""
    rows = []
    for key, task, source, sample in _studies(fits):
        fit, coding = fitted_domain(source, sample, None, Given()), source.coding
        scores, truth = fit.scores(source, task.Xt), task.target_labels
        known = _known(data_set, task, key, _worth(data_set, task, coding, scores))
        if task.is_regression:
            known["misses"] = np.abs(scores[:, 0] * coding.unit + coding.centre - truth)
            known["usual miss"] = np.quantile(source.held_out["misses"] * coding.unit, 0.9)
        else:
            known["accuracy"] = np.mean(coding.task.predictions(scores) == truth)
            known["new share"] = 1 - np.isin(truth, coding.task.classes).mean()
        rows.append(fit.signs | known)
    return pd.DataFrame(rows)


def _studies(fits):
    for at, (source, schema, tasks) in enumerate(fits):
        for number, task in enumerate(tasks):
            task = replace(task, Xt=in_scale(schema, _floats(task.Xt, schema.dtype)))
            yield f"{at}.{number}", task, source, RowKeys(True).distinct(_sample(task.Xt))


def _distinct(task, sample):
    return type(task)(
        task.name, None, None, None, task.target_labels[sample.positions], task.is_regression
    )


def _known(data_set, task, key, worth):
    kind = {"kind": task.name, "regression": task.is_regression}
    return {"set": data_set, "task": f"{data_set}.{key}", "worth": worth, **kind}


def _worth(data_set, task, coding, scores):
    """Accuracy; AUC where 95% of the rows are of one class; one over a regression's error."""
    truth = task.target_labels
    if task.is_regression:
        return np.mean((scores[:, 0] * coding.unit + coding.centre - truth) ** 2) ** -0.5
    if data_set == "landmine" and len(set(truth)) > 1:
        return roc_auc_score(truth, scores[:, 1] - scores[:, 0])
    return np.mean(coding.task.predictions(scores) == truth)


def _inputs(task, domains):
    if task.is_regression:
        kind, labels = Regression(1, True, None), task.y[:, None].astype(float)
    else:
        classes, labels, counts = np.unique(task.y, return_inverse=True, return_counts=True)
        kind = Classification(classes, counts, np.ones(len(classes)), None)
    source, target = _sample(_floats(task.X), labels, domains), _sample(_floats(task.Xt))
    inputs = views.Inputs(Coding.of(kind, source), source, target, 0, True)
    return (
        inputs.mapped(lambda e: log_counts(e) if are_amounts(e) else e)
        if are_counts(source.rows)
        else inputs
    )


def _sample(rows, labels=None, domains=None):
    count = rows.shape[0]
    domains = np.zeros(count, int) if domains is None else domains
    return Sample(rows, np.ones(count), np.arange(count), labels, domains)


def _floats(rows, dtype=None):
    return rows.astype(dtype or (rows.dtype if rows.dtype.kind == "f" else float), copy=False)
