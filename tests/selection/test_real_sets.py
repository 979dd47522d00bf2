"""The default method on real data: a few of the tasks behind the table in docs/accuracy.md."""

import pytest

pytestmark = pytest.mark.long


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
@pytest.mark.parametrize(
    "data_set, name, gain",
    [
        ("surf", "amazon->webcam", 3),
        ("reuters", "orgs->places", 3),
        ("reviews", "books->kitchen", -1.5),
        ("uci", "wdbc:low->high", -1.5),
    ],
)
def test_against_the_source_only_svm(real_data, data_set, name, gain):
    from real_data import load_task
    from sklearn.svm import SVC

    from dkalign import AlignedClassifier

    task = load_task(data_set, name)
    gamma = 1 / (2 * ((task.X * task.X).mean(axis=0) - task.X.mean(axis=0) ** 2).sum())
    models = AlignedClassifier().fit(task.X, task.y, task.Xt), SVC(C=10, gamma=gamma)
    models[1].fit(task.X, task.y)
    ours, theirs = (100 * model.score(task.Xt, task.target_labels) for model in models)
    assert ours >= theirs + gain
