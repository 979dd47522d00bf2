import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from sklearn.linear_model import LogisticRegression
from streaming import Stream, day, small_model, two_classes

import dkalign
from dkalign import KOT, AlignedClassifier, AlignmentWarning, InputError, load

ROWS = two_classes(2, 200, 0.5)[0]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["folder", "function"])
def test_equals_the_command(stream, tmp_path, source):
    def batches():
        for number, table in enumerate(days):
            yield f"{number}.csv", table.drop(columns="label")
            other.label(f"{number}.csv", table)
            arrived.append((f"{number}.csv", table[["id", "label"]]))

    days, arrived = [day(number, 200) for number in range(3)], []
    for number, table in enumerate(days):
        stream.deliver(f"{number}.csv", table.drop(columns="label"))
        stream.once("--adapt", "--proba", "--labels", stream.labels)
        stream.label(f"{number}.csv", table)
    stream.once("--adapt", "--proba", "--labels", stream.labels)
    other, model = Stream(tmp_path / "other"), load(stream.model)
    labels, state = other.labels if source == "folder" else lambda: arrived, model.state_
    adapted = dkalign.stream(model, batches(), other.out, adapt=True, proba=True, labels=labels)
    assert other.outcome() == stream.outcome()
    assert model.state_ is state
    assert np.array_equal(adapted.predict_proba(ROWS), load(stream.adapted).predict_proba(ROWS))


def test_a_batch_is_committed_before_the_next_is_asked_for_and_replays_are_passed_over(stream):
    def failing():
        for number in range(2):
            yield number, ROWS + number
            assert stream.statuses()[-1] == (str(number), "done")
        raise ConnectionError

    with pytest.raises(ConnectionError):
        dkalign.stream(stream.model, failing(), stream.out, adapt=True)
    assert load(stream.adapted).summary()["adapted_batches"] == 2
    replay = {0: ROWS, 1: ROWS + 5, 2: ROWS}
    with pytest.warns(AlignmentWarning) as warned:
        adapted = dkalign.stream(load(stream.model), replay, stream.out, adapt=True)
    assert [str(each.message)[:13] for each in warned] == ["1 has changed"]
    assert adapted.summary()["adapted_batches"] == 3
    with pytest.raises(InputError, match="another model"):
        dkalign.stream(small_model(C=7), [], stream.out, adapt=True)


def test_every_form_of_a_batch_gives_the_same(stream):
    table = day(0, 200)[list("abcd")]
    rows = table.to_numpy()
    forms = [table, table.to_dict("records"), table.to_dict("list"), rows.tolist()]
    forms += [da.from_array(rows, chunks=(70, 2)), zarr.array(rows), da.from_array(rows[:10])]
    dkalign.stream(stream.model, enumerate(forms), stream.out, labels=list)
    expected = load(stream.model).predict(rows).tolist()
    assert [stream.predictions(name) for name in range(7)] == [*[expected] * 6, expected[:10]]


def test_a_bad_batch_is_skipped_with_a_warning(stream):
    with pytest.warns(AlignmentWarning, match="Skipped a: .*3 feature"):
        dkalign.stream(stream.model, [("a", ROWS[:, :3]), ("b", ROWS)], stream.out)
    assert stream.statuses() == [("a", "skipped"), ("b", "done")]


@pytest.mark.parametrize("name", ["", "../a", "a/b", ".a", "a\0", "é" * 126, None, 1.5])
def test_a_name_must_be_fit_for_a_file(stream, name):
    with pytest.raises(InputError, match="cannot be a name"):
        dkalign.stream(stream.model, [(name, ROWS)], stream.out)


def test_says_what_the_arguments_should_be(stream):
    wrong = [
        ("enumerate", stream.model, [ROWS], {}),
        ("dkalign stream", stream.model, stream.inbox, {}),
        ("function", stream.model, [], {"labels": []}),
        ("'parquet'", stream.model, [], {"format": "xlsx"}),
        ("fitted", AlignedClassifier(), [], {}),
    ]
    for message, model, batches, options in wrong:
        with pytest.raises(InputError, match=message):
            dkalign.stream(model, batches, stream.out, **options)


def test_sparse_rows_gather_and_wait_across_a_restart(stream, adapt_calls):
    X, y = two_classes(0, 120)
    model = small_model(normalize=None).fit(sp.csr_array(X), y, sp.csr_array(X))
    table = day(0, 2).assign(id=["0:3", "1:1"])
    options = {"adapt": True, "half_life": 20}
    for number in range(2):
        batch = [(number, sp.csr_array(ROWS[10 * number :][:10]))]
        dkalign.stream(model, batch, stream.out, **options, labels=list)
    dkalign.stream(model, [], stream.out, **options, labels=lambda: [("a", table)])
    assert np.array_equal(adapt_calls[0][0].toarray(), ROWS[:20])
    assert stream.log()[-1]["labelled"] == 2


def test_a_model_that_cannot_be_saved_still_predicts(stream):
    model = AlignedClassifier(KOT(3), estimator=LogisticRegression())
    model.fit(*two_classes(0, 120), ROWS)
    dkalign.stream(model, [("a", ROWS)], stream.out)
    assert stream.predictions("a") == model.predict(ROWS).tolist()
