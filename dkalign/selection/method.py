"""The default as a method: learn the sources once, then join each domain's decision to them.

Every saved model names this record, so what only fits or decides is imported when it does.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dkalign.blocks.rows import Rows
from dkalign.core.domains.index import TARGET, DomainIndex
from dkalign.core.domains.moments import enough_rows
from dkalign.core.problem import Alignment, Problem
from dkalign.core.samples import Sample
from dkalign.core.tasks import Task
from dkalign.linalg.arrays import Array
from dkalign.linalg.moments import Moments
from dkalign.records import record
from dkalign.selection.channels import WindowLayout
from dkalign.selection.fits import DefaultFit, DomainFit
from dkalign.selection.frames import ColumnMoments, moves_of
from dkalign.selection.left_out import column_sums

if TYPE_CHECKING:
    from dkalign.selection.decision import Given
    from dkalign.selection.domain import Decider


@record("default-method")
class Auto:
    """`estimator` is the user's own learner, and `landmarks` the growing learner's budget.

    Benchmarks go `without` some views, learners, candidates or steps, by name.
    """

    estimator: Any = None
    landmarks: int | None = None
    shift: str | None = None
    without: tuple[str, ...] = ()
    windows: WindowLayout | None = None

    def require_memory(self, rows: Sequence[Rows]) -> None:
        from dkalign.core.geometry import landmarks
        from dkalign.maps.kernel.settings import DEFAULT_LANDMARKS

        count = min(DEFAULT_LANDMARKS, self.landmarks or DEFAULT_LANDMARKS, sum(map(len, rows)))
        landmarks.require_memory(count, rows[-1].row_bytes, len(rows))

    def takes_logs(self, task: Task, source: Sample, target: Sample, seed: int) -> bool:
        from dkalign.selection.views import takes_logs

        # The user's estimator expects the user's columns.
        return self.estimator is None and takes_logs(task, source, target, seed)

    def align(self, problem: Problem) -> Alignment:
        """The model of the sources, which has yet to meet a target."""
        from dkalign.selection.domain import FIT_ROWS
        from dkalign.selection.training import learn_source
        from dkalign.selection.verdict import as_on_source

        source, sample, facts = learn_source(problem, self)
        pool = None
        if not source.clipping.keeps_sparse:
            target = problem.target.sample.evened(FIT_ROWS, problem.seed, "auto")
            columns = ColumnMoments.of(source.view(target.rows))
            pool = Moments(1.0, columns.mean, columns.variance)
        plain = DomainFit(source.clipping, source.weights, *as_on_source(source, sample))
        state = DefaultFit(source, {TARGET: plain}, pool)
        return state.alignment({"method": "auto", "solver": "landmarks", **facts})

    def task_of(self, alignment: Alignment) -> Task:
        state: DefaultFit = alignment.statistics
        return state.source.coding.task

    def hints(self, alignment: Alignment, problem: Problem) -> dict[int, Given]:
        """For the targets that have standards, or that are the only one."""
        from dkalign.selection.pairs import of_standards

        source, pairs, hints = alignment.statistics.source, problem.pairs, {}
        if problem.target.codes is None:
            hints[TARGET] = replace(self._given, whole=problem.target)
        for code in np.unique(pairs.target.codes).tolist() if pairs else ():
            assert pairs is not None
            own = np.flatnonzero(pairs.target.codes == code)
            rows = source.placed(pairs.source[own]).rows, source.view(pairs.target.rows[own])
            found = of_standards(*rows, pairs.target[own].units)
            hints[code] = replace(hints.get(code, self._given), pairs=found)
        return hints

    def decider(self, alignment: Alignment) -> tuple[Decider, Mapping[int, DomainFit]]:
        from dkalign.selection.domain import Decider

        state: DefaultFit = alignment.statistics
        return Decider(state.source, self._given), state.fits

    def widened(self, alignment: Alignment, task: Task) -> Alignment:
        state: DefaultFit = alignment.statistics
        return state.widened(*state.source.widened(task)).alignment(alignment.facts)

    def joined(
        self,
        alignment: Alignment,
        decided: Mapping[int, DomainFit | None],
        rows: Rows,
        codes: Rows,
        kept_shares: Array,
        domain_index: DomainIndex,
        pooled: Sample | None = None,
    ) -> Alignment:
        """With the domains of these `rows`. At a fit on several, a `pooled` sample is given."""
        from dkalign.selection.domain import FIT_ROWS, fitted_domain
        from dkalign.selection.verdict import announce

        state: DefaultFit = alignment.statistics
        old, source = state.fits, state.source
        new = {code: fit for code, fit in decided.items() if fit and fit is not old.get(code)}
        if pooled is not None and not new:  # Each is too small, but together they show what to do.
            sample = pooled.evened(FIT_ROWS, source.seed, "auto")
            new = {TARGET: fitted_domain(source, sample, None, self._given)}
        total, count = state.scaled
        for fits, sign in ((new.values(), 1), ([old[code] for code in new if code in old], -1)):
            aligned = [e.verdict["weights"] for e in fits if e.signs.get("aligned")]
            moving = ("scaling", "shares and scaling", "channels")
            shares = [sum(e.get(name, 0) for name in moving) for e in aligned]
            total, count = total + sign * sum(shares), count + sign * len(shares)
        state = replace(state, fits=old | new, scaled=(total, count))

        small = np.array([code for code, fit in decided.items() if fit is None], int)
        if pooled is not None and TARGET not in new:
            state = self._with_pooled(state, [*new.values()])
        if len(small) and state.pool is not None:
            state = self._with_moves(state, rows, codes, small, kept_shares)
        announce(state, domain_index, [*new], only_novel=bool(old[TARGET].count or len(old) > 1))
        return state.alignment(alignment.facts)

    @property
    def _given(self) -> Given:
        from dkalign.selection.decision import Given

        return Given(shift=self.shift, without=self.without)

    def _strength(self, state: DefaultFit) -> float:
        """How far targets are usually scaled. With none to go by, the sources' own moves decide."""
        total, count = state.scaled
        by_sources = self.shift == "instrument" or state.source.moves is not None
        return float(np.clip(total / count, 0, 1)) if count else float(by_sources)

    def _with_pooled(self, state: DefaultFit, decided: Sequence[DomainFit]) -> DefaultFit:
        from dkalign.selection.verdict import of_small_domains

        source, strength, column_map = state.source, 0.0, state.source.clipping
        if (pool := state.pool) is not None:
            strength, own = (
                self._strength(state),
                ColumnMoments(pool.mean[None], pool.covariance[None]),
            )
            move = moves_of(np.array([TARGET]), source.columns, own, "diagonal", strength)
            column_map = replace(column_map, shift=move.shift[0], factor=move.factor[0])
        fit = DomainFit(column_map, source.weights, *of_small_domains(source, decided, strength))
        return replace(state, fits=state.fits | {TARGET: fit})

    def _with_moves(
        self, state: DefaultFit, rows: Rows, codes: Rows, small: Array, kept_shares: Array
    ) -> DefaultFit:
        source, origin = state.source, state.source.columns.mean
        assert state.pool is not None
        rows = rows.map(source.view, tail=origin.shape, kind="dense").weighing(origin.nbytes)
        sums = column_sums(rows, codes, origin, source.clipping, len(small)).only(small)
        if state.sums is not None:
            sums = state.sums.faded(kept_shares) + sums
        moves, some = state.moves, sums.only(small).of_several_rows()
        if len(some.codes):
            own = ColumnMoments(*some.shrunk(state.pool, enough_rows(some)))
            found = moves_of(some.codes, source.columns, own, "diagonal", self._strength(state))
            moves = found.over(moves)
        return replace(state, moves=moves, sums=sums.only(np.setdiff1d(sums.codes, [*state.fits])))


def own_estimator(alignment: Alignment) -> Any:
    """The fitted copy of the user's estimator."""
    return alignment.statistics.source.members["own"].model.estimator
