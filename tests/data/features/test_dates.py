"""Dates as users write them, against the calendar."""

import numpy as np
import pandas as pd
import pytest
from sample_files import command, held

from dkalign import AlignmentWarning, InputError, read_domains

TIMES = pd.Series(pd.date_range("2023-01-02 00:30", periods=60, freq="175h"))
TABLE = pd.DataFrame({"when": TIMES, "label": ["a", "b"] * 30})


def circles(times):
    hours = times.dt.hour + times.dt.minute / 60
    turns = np.column_stack([hours / 24, times.dt.day_of_week / 7, (times.dt.month - 1) / 12])
    return np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], 2).reshape(-1, 6)


def features(source, target=TABLE):
    with read_domains(source, target, date="when") as domains:
        return held(domains.X), held(domains.Xt)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M:%S-05:00",
        "%Y/%m/%d %H:%M:%S UTC",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%y %H:%M",
        "%A, %B %d, %Y %I:%M%p",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_every_spelling_gives_the_same_features(form):
    found, _ = features(TABLE.assign(when=TIMES.dt.strftime(form)))
    np.testing.assert_allclose(found, circles(TIMES), atol=1e-9)


def test_typed_dates_keep_their_own_zone(tmp_path, either_way):
    TABLE.assign(when=TIMES.dt.tz_localize("Asia/Tokyo")).to_parquet(tmp_path / "s.parquet")
    milliseconds = TIMES.astype("datetime64[ms]").astype(int)
    TABLE.assign(when=milliseconds).to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for found in features(tmp_path / "s.parquet", tmp_path / "t.jsonl"):
        np.testing.assert_allclose(found, circles(TIMES), atol=1e-9)


def test_a_date_or_a_time_alone():
    days, times = (TABLE.assign(when=TIMES.dt.strftime(form)) for form in ("%Y%m%d", "%H:%M"))
    of_days, of_times = features(days, times)
    np.testing.assert_allclose(of_days, circles(TIMES.dt.normalize()), atol=1e-9)
    np.testing.assert_allclose(of_times, circles(TIMES) * [1, 1, 0, 0, 0, 0], atol=1e-9)


def test_the_source_settles_an_order_that_a_batch_leaves_open():
    vague = pd.DataFrame({"when": ["01/02/2024", "03/04/2024"], "label": ["a", "b"]})
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        _, found = features(TABLE.assign(when=TIMES.dt.strftime(form)), vague)
        np.testing.assert_allclose(
            found, circles(pd.to_datetime(vague.when, format=form)), atol=1e-9
        )
    with pytest.raises(InputError, match="01/02/2024, whose day cannot be told"):
        features(vague)


@pytest.mark.parametrize("cell", ["soon", "2023-02-30", "2023-02-03 25:00", "12"])
def test_a_cell_that_is_no_date_is_named(cell):
    with pytest.raises(InputError, match=f"row 8: 'when' holds '{cell}', not a date"):
        features(TABLE.assign(when=TIMES.astype(str).mask(TIMES.index == 7, cell)))


def test_an_empty_cell_is_filled_once():
    with pytest.warns(AlignmentWarning, match=r"filled 1 empty cell\(s\) in 'when' with"):
        found, _ = features(TABLE.assign(when=TIMES.mask(TIMES.index == 7)))
    assert np.abs(found[7]).max() < 0.3


def test_a_converted_table_keeps_its_dates(tmp_path):
    TABLE.assign(size=np.arange(60) % 7, kind=["x", "y", "z"] * 20).to_csv(
        tmp_path / "s.csv", index=False
    )
    command("convert", tmp_path / "s.csv", "--date", "when", "-o", tmp_path / "s.zarr")
    stored, parsed = features(tmp_path / "s.zarr", tmp_path / "s.csv")
    np.testing.assert_array_equal(stored, parsed)
    np.testing.assert_allclose(stored[:, 1:7], circles(TIMES), atol=1e-9)


@pytest.mark.parametrize("mark", ".,")
def test_a_spreadsheets_serial_numbers_are_days(mark):
    days = (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    found, _ = features(TABLE.assign(when=[f"{day:.6f}".replace(".", mark) for day in days]))
    np.testing.assert_allclose(found, circles(TIMES), atol=1e-9)
