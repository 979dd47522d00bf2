"""A large corpus is counted only by the kinds of term that its labels call for."""

import numpy as np
import pandas as pd
import pytest
from sample_files import command, held

from dkalign import AlignedClassifier, InputError, load, read_batch, read_domains
from dkalign.data.features import term_trial
from dkalign.data.features.terms import WIDTHS
from dkalign.storage import workspace

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def every_corpus_is_large(monkeypatch):
    monkeypatch.setattr(term_trial, "LARGE_BYTES", 0)


def corpus(told_by, count=1500, seed=0):
    """Noise, and a clue to the label in some words, in their order, or in a new word's ending."""
    random = np.random.default_rng(seed)

    def word():
        return "".join(random.choice(list("abcdefghijklmnop"), 6))

    def document(label):
        clue = {
            "words": ["yes" if random.random() < 0.2 + 0.6 * label else "no" for _ in range(3)],
            "pairs": ["dog bites man" if label else "man bites dog"],
            "grams": [word() + ("ful" if label else "less")],
        }[told_by]
        noise = [f"w{at}" for at in random.integers(40, size=6)]
        return " ".join([*noise[:3], *random.permutation([*noise[3:], *clue])])

    labels = np.sort(random.integers(2, size=count))
    return pd.DataFrame({"text": map(document, labels), "label": labels})


def width_for(source, path, **options):
    source.to_csv(path / "source.csv", index=False)
    with read_domains(path / "source.csv", ["some text"], text="text", **options) as domains:
        return domains.X.shape[1]


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("told_by", WIDTHS)
def test_the_terms_that_tell_the_label_are_counted(told_by, regression, tmp_path):
    assert width_for(corpus(told_by), tmp_path, regression=regression) == WIDTHS[told_by]


def test_a_sorted_file_is_sampled_throughout(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "SMALL_BYTES", 0)
    monkeypatch.setattr(workspace, "PIECE_BYTES", 4096)
    assert width_for(corpus("pairs", 2000), tmp_path) == WIDTHS["pairs"]


def test_a_gain_that_shrinks_is_not_paid_for_on_many_rows(monkeypatch):
    def gains(growth):
        errors = dict(zip(WIDTHS.values(), [[0.5, 0.4], [0.49, 0.38], [0.41, 0.34]], strict=True))
        monkeypatch.setattr(term_trial, "_errors", lambda width, *_: errors[width])
        return term_trial.expected_gains(np.zeros((2, 2**22)), np.arange(2), False, growth)

    monkeypatch.setattr(term_trial, "with_width", lambda width, _: width)
    assert gains(1) == pytest.approx({"pairs": 0.02, "grams": 0.04})
    assert gains(64) == pytest.approx({"pairs": 0.02 * 0.8**3, "grams": 0.04 * 0.5**3})


@pytest.mark.filterwarnings("ignore:.*have no label")
def test_every_term_stays_when_labels_are_too_few_to_tell(tmp_path):
    source = corpus("words")
    source["label"] = source.label.where(source.index % 5 == 0)
    assert width_for(source, tmp_path) == WIDTHS["grams"]


def test_a_bad_cell_is_reported_at_its_own_row(tmp_path):
    source = corpus("words").astype(str)
    source.loc[1200, "label"] = "many"
    with pytest.raises(InputError, match="row 1,201"):
        width_for(source, tmp_path, regression=True)


def test_a_model_of_pairs_reads_every_input_alike(tmp_path):
    source, target = corpus("pairs"), corpus("pairs", 60, seed=1)
    source.to_csv(tmp_path / "source.csv", index=False)
    target.to_csv(raw := tmp_path / "target.csv", index=False)
    command("convert", raw, "--text", "text", "-o", store := tmp_path / "target.zarr")
    with read_domains(tmp_path / "source.csv", store, text="text") as domains:
        domains.fit(AlignedClassifier(None)).save(tmp_path / "model.zarr")
        expected = held(domains.Xt)
    model = load(tmp_path / "model.zarr")
    assert model.encoding_.summary()["terms"] == ["words", "pairs"]
    for data in (raw, store):
        with read_batch(data, model) as batch:
            assert (held(batch.X) != expected).nnz == 0
    assert (model.encoding_.shortcut([target.text[0]]) != expected[[0]]).nnz == 0
