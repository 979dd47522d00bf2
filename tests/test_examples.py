"""Each example prints what it sets out to show."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


@pytest.fixture
def printed(request, tmp_path, monkeypatch, capsys):
    """What a script prints. One that starts processes gets a process of its own."""
    monkeypatch.chdir(tmp_path)

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [str(EXAMPLES / script), *arguments])
        if request.node.get_closest_marker("processes"):
            return subprocess.check_output([sys.executable, *sys.argv], text=True)
        with sklearn.config_context():  # Importing skada turns metadata routing on for good.
            runpy.run_path(sys.argv[0], run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(pattern, text):
    """Those that stand where the pattern has a #."""
    return [float(found) for found in re.findall(pattern.replace("#", r"([-+]?[\d.]+)"), text)]


def table_rows(text):
    lines = (line.strip("| ").split(" | ") for line in text.splitlines() if line.endswith(" |"))
    return {name: cells for name, *cells in lines}


@pytest.mark.processes
def test_a_submitted_fit_scores_as_one_from_python(printed):
    from_python, submitted = numbers("accuracy # on the target", printed("01_cluster.py"))
    assert from_python > 0.98 and submitted == pytest.approx(from_python, abs=0.005)


def test_alignment_learns_the_targets_own_words(printed):
    text = printed("02_corpus.py")
    without, aligned = numbers("alignment: #%", text)
    assert without < 80 and aligned > 95
    assert "sharp.' is positive" in text and "noisy.' is negative" in text


@pytest.mark.processes
def test_a_stream_flags_the_drift_and_follows_it(printed):
    text = printed("03_stream.py")
    days = [line for line in text.splitlines() if line.startswith("drift")]
    assert ["flagged" in day for day in days] == [False, True, True, False, False]
    assert numbers("drift #", text)[:5] == numbers("drift #", text)[5:]  # Python's, the command's.
    adapting = numbers("# adapting", text)[-1]
    assert numbers("# frozen", text)[-1] < 0.5 and adapting > 0.9
    assert numbers("last file's accuracy: #", text) == [adapting]


def test_strings_are_aligned_by_either_solver(printed):
    without, exact, landmarks = numbers(": #%", printed("04_string_kernel.py"))
    assert without < 60 and min(exact, landmarks) > 95


def test_a_consumer_takes_each_message_once_and_learns_from_late_labels(printed):
    text = printed("05_consumer.py")
    assert numbers("labels #:", text) == [0, 1, 2, 3, 4] and "Crashed before offset 2" in text
    assert text.endswith("Predictions: 0.csv 1.csv 2.csv 3.csv 4.csv\n")
    assert numbers("accuracy #,", text)[-1] > 0.95 and max(numbers("frozen #", text)) < 0.6


def test_fifty_labels_bring_a_gain_that_a_fair_score_confirms(printed):
    text = printed("06_fifty_labels.py")
    assert "corrected it with 50 target labels" in text and "Scores on 150 labelled rows" in text
    (line,) = (line for line in text.splitlines() if line.startswith("Accuracy"))
    gain, least, _ = numbers("#", line)[-3:]
    assert gain > 3 and least > 0


def test_a_new_person_gains_from_a_map_of_their_own(printed, real_data):
    borrowed, own = numbers("map: #%", printed("07_armband.py"))
    assert own >= 88 and own > borrowed + 10


@pytest.mark.processes
def test_cells_are_labelled_and_drawn(printed, real_data):
    pytest.importorskip("scanpy")
    assert numbers("query: #%", printed("08_cells.py"))[0] > 90
    assert Path("umap.png").read_bytes().startswith(b"\x89PNG")


def test_standards_move_a_calibration(printed, real_data):
    alone, paired = numbers(r"RMSE, \w+: #", printed("09_spectra.py"))
    assert paired < min(0.25, alone)


def test_a_wrapped_model_is_left_alone_then_repaired_and_its_dead_sensor_named(printed):
    text = printed("11_wrapped.py")
    alone, wrapped, expected = (numbers(f"{e} #", text) for e in ("alone", "wrapped", "expected"))
    assert wrapped[:2] == alone[:2] and max(alone[2:6]) < 0.6 and min(wrapped[2:6]) > 0.9
    assert text.partition("Sun")[2].splitlines()[1].split()[0] == "noise"
    assert min(expected[2:6]) > 0.9  # A column that the map has repaired costs nothing.
    assert expected[6] < min(expected[:6]) - 0.05


def test_the_comparisons_table_puts_the_default_above_its_peers(printed):
    rows = table_rows(printed("compare.py", "--quick"))
    ours, plain, coral = (float(rows[name][-1]) for name in ("auto", "RBF SVM", "skada CORAL"))
    assert 60 < plain < coral < ours < 100


def test_the_streams_tables_show_a_gain_and_no_false_flag(printed):
    rows = table_rows(printed("stream_accuracy.py", "--quick"))
    for method in ("auto", "KOT"):
        pairs = zip(
            rows[f"{method}, adapting"], rows["No adaptation, source's scaling"], strict=True
        )
        assert all(float(ours) > float(plain) + 10 for ours, plain in pairs)
    assert rows["Gaussian, no drift"] == ["0.0"] * 4
    assert rows["Gaussian, shifted"][1:] == ["100.0"] * 3


def test_raw_eeg_gains_from_a_new_persons_map(printed, real_data):
    without, own = numbers("map: #%", printed("10_recordings.py"))
    assert own > max(55, without)
