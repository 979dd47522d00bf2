"""Raw text to TF-IDF rows, against scikit-learn."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import articles, held
from sklearn.feature_extraction.text import CountVectorizer

from dkalign import KOT, AlignedClassifier, AlignmentWarning, read_batch, read_domains
from dkalign.data.features.corpora import WordFeaturizer
from dkalign.data.features.roles import Columns
from dkalign.data.features.terms import count_terms
from dkalign.data.features.words import HASHED_COLUMNS

SOURCE, TARGET = articles(), articles(50, filler="le la un et avec", seed=1)


def counts(*documents):
    return count_terms(pa.array(documents, pa.string()), HASHED_COLUMNS)


def gram(rows):
    return (rows @ rows.T).toarray()


@settings(max_examples=50)
@given(st.lists(st.text("abAB1_éÉж ,.-\n—'", max_size=40), min_size=1, max_size=8))
def test_words_are_scikit_learns(documents):
    documents = [*documents, "one word", "extraordinarily_long extraordinarily_lung"]
    expected = CountVectorizer().fit_transform(documents)
    np.testing.assert_array_equal(gram(counts(*documents)), gram(expected))


def test_a_row_does_not_depend_on_its_neighbours():
    documents = [f"w{index} w{index % 7} é{index % 3}" * (index % 4) for index in range(9000)]
    documents[5000] = "long text " * 20_000
    together = counts(*documents)
    assert together.has_canonical_format
    for index in (0, 1, 4094, 4095, 4097, 5000, 5001, 8999):
        assert (together[[index]] != counts(documents[index])).nnz == 0


@given(st.text("abAB1_é ,.-\n", max_size=90))
def test_one_document_has_the_features_that_it_has_among_others(document):
    steps = WordFeaturizer(Columns(text=("text",)), np.arange(HASHED_COLUMNS, dtype="f4"))
    assert (steps.shortcut([document]) != steps.shortcut(["ab", document])[[1]]).nnz == 0


def test_the_hash_never_changes():
    words = ["of", "alignment", "transportation_problems", "été", "数据"]
    assert [int(counts(word).indices[0]) for word in words] == [
        761797,
        662500,
        1046208,
        822489,
        721387,
    ]


def test_similar_words_collide_no_more_than_chance():
    n = 200_000
    expected = HASHED_COLUMNS * (1 - np.exp(-n / HASHED_COLUMNS))
    for form in ("w{}", "{}ings", "identifier_{:09d}"):
        assert counts(" ".join(map(form.format, range(n)))).nnz == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("STRASSE ＡＢ cafe\u0301", "straße ab café"),
        ("我喜欢猫。好", "我喜 喜欢 欢猫 好"),
        ("हिन्दी, भाषा।", "हिन्दी भाषा"),
    ],
)
def test_any_script(text, words):
    assert (counts(text) != counts(words)).nnz == 0
    assert counts(text).nnz == len(words.split())


def test_several_text_columns_are_joined():
    split = SOURCE.assign(title="breaking news")
    joined = SOURCE.assign(text=SOURCE.text + " breaking news")
    with (
        read_domains(split, split, text=["title", "text"]) as first,
        read_domains(joined, joined) as second,
    ):
        assert (first.X != second.X).nnz == 0


def test_a_single_column_needs_no_quotes(tmp_path):
    (tmp_path / "t.csv").write_text('text\ngoal, match, team\n""\noven, flour, butter\n')
    with read_domains(SOURCE, tmp_path / "t.csv") as domains:
        assert list(np.diff(domains.Xt[:, :HASHED_COLUMNS].indptr)) == [3, 0, 3]


def test_a_line_of_spaces_in_a_single_column_is_a_row_and_is_reported(tmp_path):
    (tmp_path / "t.csv").write_text("text\ngoal match\n  \noven flour\n")
    with (
        pytest.warns(AlignmentWarning, match="only spaces"),
        read_domains(SOURCE, tmp_path / "t.csv") as domains,
    ):
        assert list(np.diff(domains.Xt[:, :HASHED_COLUMNS].indptr)) == [2, 0, 2]


def test_a_folder_of_documents_is_labelled_by_its_sub_folders(tmp_path, either_way):
    for row in SOURCE[:12].itertuples():
        path = tmp_path / row.label / f"{row.id}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(row.text, "utf-16" if row.Index % 2 else "utf-8")
    ordered = SOURCE[:12].sort_values("label", kind="stable")  # a2 comes before a10.
    with read_domains(tmp_path, TARGET) as domains:
        assert list(held(domains.y)) == list(ordered.label)
        expected = domains.encoding.shortcut(list(ordered.text))
        assert (held(domains.X) != expected).nnz == 0


@pytest.mark.slow
def test_a_text_model_takes_strings_and_single_documents(tmp_path):
    with read_domains(SOURCE, list(TARGET.text)) as domains:
        model = domains.fit(AlignedClassifier(KOT(3, kernel="linear")))
    assert model.score(list(TARGET.text), TARGET.label) > 0.95
    (tmp_path / "note.txt").write_text(
        "Butter, flour, garlic.\nSimmer the onion, then the dough.\n"
    )
    with pytest.warns(match="one document"), read_batch(tmp_path / "note.txt", model) as batch:
        assert list(model.predict(batch.X)) == ["food"]
