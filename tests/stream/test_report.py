import base64
import re

import pytest
from streaming import Stream, day, small_model

import dkalign
from dkalign import AlignmentWarning, plot
from dkalign.report import figures, stream_scores


@pytest.mark.slow
@pytest.mark.parametrize("place", ["tmp_path", "memory_folder"])
def test_the_report_shows_accuracy_beside_the_frozen_models(place, request, tmp_path):
    stream, days = Stream(request.getfixturevalue(place)), [day(n, 200) for n in range(2)]
    batches = [(n, table.drop(columns="label")) for n, table in enumerate(days)]
    dkalign.stream(small_model(), batches, stream.out, labels=list)
    dkalign.stream(small_model(), [], stream.out, labels=lambda: enumerate(days))
    with pytest.warns(AlignmentWarning, match="passed in memory"):
        plot.report(stream.out, tmp_path / "report.html")
    page, log = (tmp_path / "report.html").read_text(), stream.log()
    assert f"Over 400 labelled rows the accuracy is {log[-1]['overall_accuracy']:.3f}" in page
    recall, precision = (log[-1]["overall_classes"][1][key] for key in ("recall", "precision"))
    assert f"yes: recall {recall:.2f}, precision {precision:.2f}" in page
    assert "Batches: 2, with 400 rows" in page
    (picture,) = re.findall(r'alt="Plot: Scores" src="[^,]*,([^"]*)"', page)
    assert b"frozen model" in base64.b64decode(picture)


def test_a_wild_r2_of_a_few_labels_does_not_flatten_the_plot():
    names = ("r2", "overall_r2", "frozen_r2", "overall_frozen_r2")
    scores = [(None,) * 4, (-900, -50, -800, -40), (0.9, 0.8, 0.5, 0.4)]
    entries = [
        {"overall_labelled": rows, **dict(zip(names, each, strict=True))}
        for rows, each in zip((1, 3, 500), scores, strict=True)
    ]
    stream_scores.draw(figure := figures.new_figure(), entries)
    (axes,) = figure.axes
    assert [line.get_ydata()[-1] for line in axes.lines] == list(scores[-1])
    assert axes.get_ylim() == (-1, 1)
    assert "R² is 0.800, against 0.400 frozen" in stream_scores.caption(entries)
