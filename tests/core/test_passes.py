import os
from operator import add

import numpy as np
import pytest

from dkalign.blocks.passes import Reduction, computed_once, run
from dkalign.blocks.sources import as_rows, constant

NUMBERS = np.arange(5000.0)


@pytest.mark.parametrize("every", [7, 3000])
def test_a_choice_spares_the_other_rows_all_steps_but_those_that_need_their_place(every):
    seen = []
    rows = as_rows(NUMBERS).map_with_start(lambda block, at: block + at + np.arange(len(block)))
    rows = rows.map_paired(add, as_rows(NUMBERS)).map(lambda block: seen.extend(block) or -block)
    wanted = Reduction(
        lambda *parts: [np.array(parts)],
        add,
        rows.cut(1000),
        as_rows(NUMBERS),
        choice=lambda _, labels: np.flatnonzero(labels % every == 0),
    )
    chosen = NUMBERS[::every]
    np.testing.assert_array_equal(np.hstack(run("some", wanted)[0]), [chosen, -3 * chosen, chosen])
    assert every > 1000 or sorted(seen) == list(3 * chosen)


def test_rows_that_are_computed_once_serve_several_members_of_a_pass():
    seen = []
    rows = computed_once(as_rows(NUMBERS).map(lambda block: seen.extend(block) or 2 * block))
    (total,) = run("both", Reduction(lambda _, a, b: (a + b).sum(), add, rows, rows.map(np.sqrt)))
    assert total == pytest.approx(np.sum(2 * NUMBERS + np.sqrt(2 * NUMBERS)))
    assert sorted(seen) == list(NUMBERS)


def test_a_pass_of_few_tasks_uses_every_worker(client):
    for _ in range(5):
        (workers,) = run("few", Reduction(lambda *_: {os.getpid()}, set.union, constant(5000, 0)))
        assert len(workers) == 2
