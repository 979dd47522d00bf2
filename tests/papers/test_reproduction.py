"""The command that reproduces the papers, and its shortcut through a grid."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from papers import command, zhang
from papers.gram import kernel_matrix, paper_gamma
from papers.kernel_maps import Solved
from papers.ledger import Ledger
from papers.protocols import QUICK_GRID, Protocol, Split, best_setting
from papers.tables import quoted
from real_data import load_task, task_names
from sklearn.metrics.pairwise import pairwise_kernels

from dkalign import KOT, KWC

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_solve_gives_the_estimators_features_for_any_setting(kernel):
    X, Xt, new = np.random.default_rng(0).normal(size=(3, 150, 12)) * np.linspace(2, 0.5, 12)
    Xt, new = 1.2 * Xt[:120] + 0.5, 1.2 * new + 0.5
    between = partial(kernel_matrix, Protocol("toy", kernel, QUICK_GRID), "", paper_gamma(X))
    solved = Solved(between, Split(X, None, Xt, new, None), count=10, tol=1e-8)
    for d in (3, 10):
        common = {"kernel": kernel, "solver": "exact", "tol": 1e-8}
        for model, features in [
            (KOT(d, reg=0.4, **common), solved.kot(d, 0.4)),
            (KWC(d, rho=0.01, **common), solved.kwc(0.01)[:, :d]),
        ]:
            ours = np.vstack([features, solved.test[:, :d]])
            theirs = np.vstack([model.fit_transform(X, Xt=Xt), model.transform(new)])
            assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5)


def test_one_setting_serves_all_repeats():
    best = best_setting([{"a": 90, "b": 70}, {"a": 10, "b": 50}])
    assert best == {"setting": "b", "mean": 60, "std": 10}


def test_a_second_run_resumes(tmp_path):
    calls = []

    def square(number):
        calls.append(number)
        return number**2

    assert [Ledger(tmp_path).result(square, number) for number in (3, 4, 3)] == [9, 16, 9]
    assert calls == [3, 4]


@pytest.mark.parametrize("table", zhang.TABLES)
def test_every_task_has_a_row_in_the_paper(table):
    data_set = zhang.TABLES[table].data_set
    assert {zhang.row_name(data_set, task) for task in task_names(data_set)} == set(quoted(table))


def test_without_data_the_toys_are_drawn(monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("DKALIGN_DATA", raising=False)
    command.main(["--quick", "-o", str(tmp_path)])
    assert {path.name for path in tmp_path.glob("*.png")} == {"toy-maps.png", "toy-clusters.png"}
    assert "only the toy figures" in capsys.readouterr().err


@pytest.mark.long
def test_quick_mode_prints_a_table_of_each_protocol(real_data, capsys):
    command.main(["--quick", "1", "5", "7", "landmine", "uci"])
    output = capsys.readouterr().out
    for heading in [*(f"Table {number}" for number in (1, 5, 7)), "Landmine", "UCI"]:
        assert f"### {heading}" in output
    assert "nan" not in output


def test_shared_distances_give_each_newsgroup_task_its_kernel(real_data):
    protocol, name = zhang.TABLES["4 rbf"], task_names("newsgroups", 1)[0]
    task = load_task("newsgroups", name)
    rows, columns = task.X[::40], task.Xt[::50]
    expected = pairwise_kernels(rows, columns, "rbf", gamma=0.5)
    assert_allclose(kernel_matrix(protocol, name, 0.5, rows, columns), expected, atol=1e-5)
