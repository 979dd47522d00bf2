import base64
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import dask.array as da
import matplotlib
import numpy as np
import pytest
import scipy.sparse as sp
from click.testing import CliRunner
from matplotlib import pyplot
from sample_files import quietly
from sklearn.linear_model import LogisticRegression
from streaming import Stream, small_model, two_classes

from dkalign import CORAL, GMCV, KOT, KWC, AlignedClassifier, AlignedRegressor, InputError, plot
from dkalign.cli.main import cli
from dkalign.report.findings import Findings

pytestmark = pytest.mark.slow

matplotlib.use("agg")
X, Y = two_classes(0, 120)
XT = two_classes(1, 150)[0] * [1.5, 3, 1, 0.5] + 0.5
EVERY_PLOT = ["The domains", "Distance", "Predictions"]


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    pyplot.close("all")


class Page(HTMLParser):
    """A report's text, and its plots' text. Reading it checks that it needs no other file."""

    def __init__(self, path):
        super().__init__()
        self.text, self.plots = "", {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag not in ("script", "link", "iframe", "b") and "href" not in attributes
        if "src" in attributes:
            svg = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"))
            name = attributes["alt"].removeprefix("Plot: ")
            self.plots[name] = "".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += data


def command(model, output, *flags, code=0):
    arguments = ["report", str(model), "-o", str(output), *flags]
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "aligner", ["auto", None, KOT(1), KWC(3, kernel="linear"), CORAL(), GMCV(clusters=2)], ids=str
)
def test_every_method_has_every_plot(aligner, sparse):
    rows = sp.csr_array if sparse else np.asarray
    model = AlignedClassifier(aligner, normalize="zscore").fit(rows(X), Y, rows(XT))
    for draw in (plot.domains, plot.distance, plot.spectra, plot.predictions):
        assert all(axes.has_data() for axes in draw(model).axes)


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_labels_stay_text(tmp_path):
    names = ["<script>alert(1)</script>", "$a^{$", "_x &amp; \x07", "甲苯"]
    AlignedClassifier().fit(X, np.resize(names, len(X)), XT).save(tmp_path / "<b>.zarr")
    command(tmp_path / "<b>.zarr", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert list(page.plots) == EVERY_PLOT
    assert "Sureness" in page.text
    for name in names:
        assert name.strip("\x07") in page.text
        assert name.strip("\x07") in page.plots["Predictions"]


def test_before_is_scaled_as_the_default_method_scales_a_table():
    units = [1, 1000, 1, 0.01]
    before = Findings(AlignedClassifier(shift="instrument").fit(X * units, Y, XT * units)).views[
        "Before"
    ]
    spreads = np.r_[before.source, before.target].std(axis=0)
    assert len(spreads) == 4
    assert spreads[0] < 20 * spreads[-1]


def test_the_figures_agree_with_direct_computation():
    model = AlignedClassifier(CORAL(reg=0)).fit(X[:101], Y[:101], XT)
    before, after = Findings(model).views.values()
    roots = [np.linalg.cholesky(np.cov(rows.T, bias=True)) for rows in (X[:101], XT)]
    spread = sum(np.sum(root**2) for root in roots) - 2 * np.linalg.norm(
        roots[0].T @ roots[1], "nuc"
    )
    squared = np.sum((X[:101].mean(0) - XT.mean(0)) ** 2) + spread
    assert before.distances[0] ** 2 == pytest.approx(squared / np.r_[X[:101], XT].var(0).sum())
    assert after.distances[0] < 0.02 < after.distances[1]
    bars = [bar.get_width() / 100 for bar in plot.predictions(model).axes[0].patches]
    predicted = np.mean(model.predict(XT) == "yes")
    assert bars == pytest.approx([51 / 101, 50 / 101, 1 - predicted, predicted])
    spectrum = plot.spectra(model).axes[0].lines[1].get_ydata()
    assert spectrum == pytest.approx(np.linalg.eigvalsh(np.cov(XT.T, bias=True))[::-1])


def shared_letters(some, others):
    return np.array([[len({*a} & {*b}) for b in others] for a in some])


@pytest.mark.parametrize(
    "fit",
    [
        lambda: AlignedRegressor().fit(X, X[:, :2], XT),
        lambda: AlignedClassifier(estimator=LogisticRegression()).fit(X, Y, XT),
        lambda: AlignedClassifier(KOT(3)).fit(
            np.r_[X, XT], np.resize(np.arange(30), 270), sample_domain=np.repeat([1, 2, -1], 90)
        ),
        lambda: AlignedClassifier(KOT(2, kernel=shared_letters)).fit(
            ["ab", "bc", "cd", "ad"], [0, 1, 0, 1], ["abe", "ce", "bd", "ea"]
        ),
    ],
    ids=["regressor", "own estimator", "two sources", "objects"],
)
@pytest.mark.long
def test_other_kinds_of_model(tmp_path, fit):
    plot.report(fit(), tmp_path / "report.html")
    assert {*Page(tmp_path / "report.html").plots} - {"Spectra"} == {*EVERY_PLOT}


def people(count, rows=60):
    """Each person's rows are the first one's, displaced."""
    X, y = two_classes(0, rows)
    who = np.repeat(np.arange(count), rows)
    return np.tile(X, (count, 1)) + 6 * who[:, None], np.tile(y, count), who


def fitted_by_person(model, names, sources, y=None):
    X, classes, who = people(len(names))
    names, rest, y = np.array(names, object)[who], who < sources, classes if y is None else y
    return model.fit(
        X[rest], y[rest], X[~rest], sample_domain=names[rest], target_domain=names[~rest]
    )


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_domains_stand_side_by_side_and_their_names_stay_text(tmp_path):
    names = ["<b>ann</b>", "_bob", "$c^{$", "target"]
    model = fitted_by_person(AlignedClassifier(shift="instrument"), names, 2)
    plot.report(model, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    for name, verdict in model.verdict_["domains"].items():
        low, high = verdict["expected_range"]
        expected = f"{verdict['expected_accuracy']:.0%} ({low:.0%} to {high:.0%})"
        assert f"{name}target60{verdict['chosen']}{expected}" in page.text
    assert "<b>ann</b>source60" in page.text
    assert all(name in page.plots["The domains"] for name in names)


@pytest.mark.filterwarnings("error::dkalign.AlignmentWarning")
@pytest.mark.parametrize("aligner", ["auto", CORAL()], ids=str)
def test_each_domain_is_drawn_and_predicted_under_its_own_map(aligner):
    model = AlignedClassifier(aligner, shift="instrument" if aligner == "auto" else None)
    with quietly():
        fitted_by_person(model, list("abcd"), 2)
    gaps = []
    for axes in plot.domains(model).axes:
        clouds = [each.get_offsets() for each in axes.collections[:4]]
        centres = np.array([cloud.mean(axis=0) for cloud in clouds])
        assert list(map(len, clouds)) == [60] * 4
        gaps.append(np.ptp(centres, axis=0).max() / clouds[0].std(axis=0).max())
    assert gaps[0] > 5 and gaps[1] < 0.5
    bars = [bar.get_width() for bar in plot.predictions(model).axes[0].patches]
    assert bars == pytest.approx([50] * 4, abs=5)


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_novel_rows_are_ringed():
    rows = np.r_[
        two_classes(1, 100)[0], np.random.default_rng(0).normal([0, 0, 9, -9], 0.3, (9, 4))
    ]
    model = AlignedClassifier(shift="population").fit(X, Y, rows)
    _, target, rings = (each.get_offsets() for each in plot.domains(model).axes[-1].collections)
    novel = model.novelty(rows) > 0.95
    assert novel[100:].all()
    np.testing.assert_array_equal(rings, target[novel])


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_a_regression_shows_each_targets_interval(tmp_path):
    X, _, who = people(3)
    y = X[:, 0] - 6 * who + np.sin(np.arange(180))
    model = fitted_by_person(AlignedRegressor(CORAL()), list("abc"), 1, y)
    plot.report(model, tmp_path / "report.html")
    half = np.median(np.diff(model.predict_interval(X[who == 2], 0.9, domain="c"))) / 2
    assert f"ctarget60± {half:.3g}" in Page(tmp_path / "report.html").text


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_the_page_of_very_many_domains_is_bounded(tmp_path):
    model = fitted_by_person(AlignedClassifier(CORAL()), [f"p{n}" for n in range(100)], 70)
    plot.report(model, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "20 largest of 30 targets" in page.text and "20 largest of 70 sources" in page.text
    assert "p69" not in page.text and "63 other sources" in page.plots["The domains"]


@pytest.mark.parametrize("name", ["auto", "auto-learners-regressor", "adapting/kot-sources"])
def test_a_released_model_has_a_report(name, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"store/format-1/{name}.zip", tmp_path)
    command(tmp_path / "model.zarr", tmp_path / "report.html")
    assert {*Page(tmp_path / "report.html").plots} >= {*EVERY_PLOT}


def test_an_aligner_by_itself_takes_rows_them_from_the_caller(tmp_path):
    aligner, path = KOT(3).fit(X, Xt=XT), tmp_path / "report.html"
    plot.report(aligner, path)
    assert list(Page(path).plots) == ["Spectra"] and "keeps no rows" in Page(path).text
    with pytest.raises(InputError, match="X= and Xt="):
        plot.domains(aligner)
    assert not pyplot.get_fignums()
    plot.report(aligner, path, X=X, Xt=da.from_array(XT, chunks=40), overwrite=True)
    assert list(Page(path).plots) == ["The domains", "Distance", "Spectra"]


@pytest.mark.parametrize("flags", [[], ["--adapt"]])
def test_a_stream_adds_its_drift(tmp_path, flags):
    stream, path = Stream(tmp_path, small_model()), tmp_path / "report.html"
    stream.once(*flags)
    with pytest.raises(InputError, match="No batch"):
        plot.drift(stream.out)
    stream.deliver("a.npy", two_classes(2, 50, 0.5)[0])
    stream.deliver("b<b>.npy", two_classes(3, 50, 4)[0])
    stream.deliver("c.npy", X[:, :2])
    stream.once(*flags, code=2)
    command(stream.out, path)
    page = Page(path)
    assert list(page.plots) == ["Drift", "The domains", "Distance", "Spectra", "Predictions"]
    assert "b<b>.npy" in page.text and "c.npy" in page.text
    scores = plot.drift(stream.out).axes[0].lines[0].get_ydata()
    assert scores.tolist() == [entry["drift"] for entry in stream.log()[:2]]
    if not flags:
        shutil.rmtree(stream.model)
        assert "drift only" in command(stream.out, path, "--overwrite")
        assert list(Page(path).plots) == ["Drift"]


def test_refusals(tmp_path, monkeypatch):
    model, path = tmp_path / "model.zarr", tmp_path / "report.html"
    assert "no model" in command(model, path, code=2)
    small_model().save(model)
    assert ".html" in command(model, model / "zarr.json", "--overwrite", code=2)
    path.write_text("mine")
    assert "--overwrite" in command(model, path, code=2)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "'.[plot]'" in command(model, path, "--overwrite", code=2)
    assert path.read_text() == "mine"
