"""Words, pairs and character grams, against scikit-learn; and text beside other columns."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import articles, command, held, quietly
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from dkalign import AlignedClassifier, AlignmentWarning, InputError, load, read_batch, read_domains
from dkalign.data.features.terms import FIRST_GRAM, TERM_COLUMNS, count_ascii_terms, count_terms
from dkalign.data.features.words import HASHED_COLUMNS

pytestmark = pytest.mark.slow

SOURCE, TARGET = articles(), articles(50, filler="le la un et avec", seed=1)
FAMILIES = ({"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (3, 5)})
RELEASED_STORE = Path(__file__).parents[1] / "files/converted-v1" / "text.csv.zarr"


def counts(*documents):
    return count_terms(pa.array(documents, pa.string()))


def gram(rows):
    rows = rows.astype(float)
    return (rows @ rows.T).toarray()


@settings(max_examples=50)
@given(st.lists(st.text("abAB1_éÉж😀 ,.-\n\t—'", max_size=20), min_size=1, max_size=5))
def test_terms_are_scikit_learns(documents):
    documents = [*documents, "one word"]
    found = counts(*documents)
    for family, rows in zip(FAMILIES, (found[:, :FIRST_GRAM], found[:, FIRST_GRAM:]), strict=True):
        expected = CountVectorizer(**family).fit_transform(d.replace("—", "-") for d in documents)
        np.testing.assert_array_equal(rows.sum(1), np.ravel(expected.sum(1)))
        np.testing.assert_allclose(gram(rows), gram(expected), atol=2)  # One may collide.
    for width in (HASHED_COLUMNS, FIRST_GRAM):
        assert (found[:, :width] != count_terms(pa.array(documents), width)).nnz == 0


def test_a_row_does_not_depend_on_its_neighbours():
    documents = [f"w{index} w{index % 7} é{index % 3}" * (index % 4) for index in range(3000)]
    documents[:1100] = [""] * 1099 + ["a"]
    documents[2000] = "long text " * 70_000
    together = counts(*documents)
    assert together.has_canonical_format and together.max() == 2**16 - 1
    for index in (0, 1022, 1023, 1099, 1101, 2000, 2001, 2999):
        assert (together[[index]] != counts(documents[index])).nnz == 0
    for document in ("", "a", " It's\tNOT bad!\n"):
        assert (count_ascii_terms(document) != counts(document)).nnz == 0
    assert counts().shape == (0, TERM_COLUMNS)


def test_a_word_processors_punctuation_changes_nothing():
    typed = 'It\'s a "so-so" film - no more'
    typeset = "It\u2019s a \u201cso\u2011so\u201d film \u2013 no more"
    assert (counts(typed) != counts(typeset)).nnz == 0


def test_the_hashes_never_change():
    assert counts("no é!").indices.tolist() == [
        274565,
        2119129,
        2159351,
        2309671,
        2311269,
        2546452,
        2567776,
    ]
    assert counts("not bad").indices[2] == 1377623


def test_similar_terms_collide_no_more_than_chance():
    random = np.random.default_rng(0)
    text = " ".join(map("".join, random.choice(list("abcdefghijklmnop"), (30_000, 4))))
    found = counts(text)
    ranges = {(2, 2): (HASHED_COLUMNS, FIRST_GRAM), (3, 5): (FIRST_GRAM, TERM_COLUMNS)}
    for (sizes, (first, last)), analyzer in zip(ranges.items(), ("word", "char_wb"), strict=True):
        terms = set(CountVectorizer(analyzer=analyzer, ngram_range=sizes).build_analyzer()(text))
        expected = (last - first) * (1 - np.exp(-len(terms) / (last - first)))
        assert found[:, first:last].nnz == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_rows_are_tf_idf_over_both_domains(form, tmp_path, either_way):
    target = TARGET.assign(text=TARGET.text.mask(TARGET.index == 9))
    paths = tmp_path / f"s.{form}", tmp_path / f"t.{form}"
    for frame, path in zip((SOURCE, target), paths, strict=True):
        if form == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{form}")(path, index=False)
    with read_domains(*paths, text="text") as domains:
        rows = sp.vstack([held(domains.X), held(domains.Xt)])
    documents = [*SOURCE.text, *target.text.fillna("")]
    halves = []
    for family in FAMILIES:
        counted = CountVectorizer(**family).fit_transform(documents).toarray()
        idf = np.log(131 / (1 + np.maximum((counted > 0).sum(axis=0), 2))) + 1
        halves.append(sp.csr_array(normalize((counted > 0) * (1 + np.log(counted.clip(1))) * idf)))
    assert rows.shape == (130, TERM_COLUMNS) and rows.dtype == np.float32 and rows.data.all()
    np.testing.assert_allclose(gram(rows), sum(map(gram, halves)) / 2, atol=1e-5)


def test_a_row_of_one_family_has_length_one_too():
    with read_domains(["goal!", "goal", ":-)", ":-)", ""], ["", "?"]) as domains:
        np.testing.assert_allclose(np.diag(gram(domains.X)), [1, 1, 1, 1, 0], atol=1e-6)


def test_a_released_store_keeps_its_single_words(tmp_path):
    shutil.copytree(RELEASED_STORE, old := tmp_path / "old.zarr")
    raw, new = RELEASED_STORE.with_suffix(""), tmp_path / "new.zarr"
    command("convert", raw, "--text", "text", "-o", new)
    with quietly(), read_domains(old, old) as expected:
        assert expected.X.shape[1] == HASHED_COLUMNS
        for pair in ((old, raw), (raw, old), (old, new), (new, old)):
            with read_domains(*pair) as domains:
                assert (expected.X != domains.X).nnz == (domains.Xt != expected.X).nnz == 0
    with read_domains(SOURCE, TARGET) as domains:
        model = domains.fit(AlignedClassifier(None))
    with (
        pytest.raises(InputError, match=r"single words only.*Convert it again"),
        read_batch(old, model),
    ):
        pass


def test_single_words_are_the_same_by_every_route(tmp_path, either_way):
    SOURCE.to_csv(raw := tmp_path / "s.csv", index=False)
    command("convert", raw, "--single-words", "-o", words := tmp_path / "words.zarr")
    command("convert", raw, "-o", terms := tmp_path / "terms.zarr")
    command("convert", terms, "--single-words", "-o", cut := tmp_path / "cut.zarr")
    assert zarr.open(cut)["totals"].shape == (HASHED_COLUMNS,)
    expected = TfidfVectorizer().fit([*SOURCE.text, *TARGET.text]).transform(SOURCE.text)
    for source, asked in ((raw, True), (terms, True), (words, True), (words, False), (cut, False)):
        with read_domains(source, TARGET, single_words=asked) as domains:
            assert domains.X.shape[1] == HASHED_COLUMNS
            np.testing.assert_allclose(gram(held(domains.X)), gram(expected), atol=1e-5)
    with pytest.warns(AlignmentWarning, match="words.zarr holds single"), read_domains(raw, words):
        pass
    command("fit", raw, terms, "--single-words", "-o", tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr")
    assert model.n_features_in_ == HASHED_COLUMNS and model.score(TARGET, TARGET.label) > 0.9


def test_single_words_need_text(tmp_path):
    np.save(array := tmp_path / "rows.npy", np.eye(3))
    for data, roles, message in (
        (shop(40, 0)[["price", "label"]], {}, "needs text"),
        (array, {}, "holds arrays.*Leave out `single_words=`"),
    ):
        with (
            quietly(),
            pytest.raises(InputError, match=message),
            read_domains(data, data, single_words=True, **roles),
        ):
            pass


def shop(n, seed):
    """The label needs the words, the price and the weekday."""
    frame, random = articles(n, seed=seed), np.random.default_rng(seed)
    dear, weekend = random.integers(2, size=(2, n))
    days = np.datetime64("2021-01-04") + 7 * random.integers(150, size=n) + 5 * weekend
    return frame.assign(
        price=1000 + 500 * dear + random.normal(0, 20, n).round(),
        town=random.choice(["Ghent", "Turku"], n),
        day=days.astype(str),
        label=frame.label + [f" {a}{b}" for a, b in zip(dear, weekend, strict=True)],
    )


def test_text_and_columns_make_one_model(tmp_path, either_way):
    source, target = shop(240, 0), shop(80, 1)
    source.loc[3, "price"] = 1e12
    source.to_csv(tmp_path / "s.csv", index=False)
    target.drop(columns="label").to_csv(tmp_path / "t.csv", index=False)
    roles = {"text": "text", "numeric": "price", "categorical": "town", "date": "day"}
    flags = [word for role, name in roles.items() for word in (f"--{role}", name)]
    command("convert", tmp_path / "s.csv", *flags, "-o", tmp_path / "s.zarr")
    with read_domains(tmp_path / "s.csv", tmp_path / "t.csv", **roles) as domains:
        rows = held(domains.X)
        domains.fit(AlignedClassifier(None)).save(tmp_path / "model.zarr")
    with read_domains(tmp_path / "s.zarr", tmp_path / "t.csv") as stored:
        assert (held(stored.X) != rows).nnz == 0
    lengths = np.diag(gram(rows[:, TERM_COLUMNS:]))
    assert lengths.mean() == pytest.approx(1, abs=0.05) and lengths.max() < 4
    assert load(tmp_path / "model.zarr").score(target, target.label) > 0.9


@pytest.mark.parametrize("options", [{}, {"text": "text"}, {"single_words": True}])
def test_beside_text_every_column_is_used_and_they_lie_together(options):
    source = shop(40, 0).assign(title=[f"note {at} about this thing" for at in range(40)])
    with quietly(), read_domains(source, source[::-1], **options) as domains:
        first, steps = (
            HASHED_COLUMNS if "single_words" in options else TERM_COLUMNS,
            domains.encoding,
        )
        assert steps.dense_columns == range(first, first + 3) and domains.X.shape[1] == first + 3
        price, ghent, turku = domains.X[:, first:].toarray().T
    assert np.corrcoef(price, source.price)[0, 1] == pytest.approx(1)
    assert (ghent > 0).tolist() == (turku == 0).tolist() == (source.town == "Ghent").tolist()
    assert steps.columns.text == (("text",) if "text" in options else ("text", "title"))


def test_a_note_that_says_nothing_leaves_a_tables_far_values_their_meaning():
    def claims(n, seed):
        random = np.random.default_rng(seed)
        amount = (random.random(n) < 0.05) * random.uniform(1000, 2000, n)
        words = random.choice([f"word{at}" for at in range(300)], (n, 8))
        table = pd.DataFrame({"amount": amount, "age": random.normal(size=n)})
        return table.assign(text=[*map(" ".join, words)], label=amount > 1500)

    source, target = claims(2000, 0), claims(2000, 1)
    model = AlignedClassifier().fit(source, "label", target.drop(columns="label"))
    large = target[target.amount > 0]
    assert np.mean(model.predict(large.drop(columns="label")) == large.label) > 0.9


def test_a_target_of_bare_documents_leaves_the_other_columns_out():
    source = shop(40, 0).assign(title=[f"note {at} about this thing" for at in range(40)])
    with (
        pytest.warns(AlignmentWarning, match="left out 'price', 'town', 'title', which target"),
        read_domains(source, source[["text"]]) as domains,
    ):
        assert domains.X.shape[1] == domains.Xt.shape[1] == TERM_COLUMNS
