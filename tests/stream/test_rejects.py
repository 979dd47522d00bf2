"""Rows that cannot be read are set aside, and the others get the answers of a clean file."""

import gzip
import json
from contextlib import nullcontext

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from armbands import people
from sample_files import in_pieces
from streaming import Stream, day, small_model, two_classes

import dkalign
from dkalign import CORAL, AlignedClassifier, AlignedRegressor, load
from dkalign.streaming.reading import cells
from dkalign.streaming.reading.rejects import failures

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
WAYS = pytest.mark.parametrize("way", [nullcontext, lambda: in_pieces(1024)], ids=["", "pieces"])
TABLE = people({"dee": 30, "eve": 30}, 1).drop(columns="label").assign(when="2024-03-01")
TABLE = TABLE.assign(note=np.resize(["plain", 'a "b", c;', "two\nlines", '5" disk'], 60))
BAD_CELLS = {
    0: ("a", "40+"),
    7: ("b", "inf"),
    8: ("when", "soon"),
    30: ("person", ""),
    59: ("d", "-x"),
}


@pytest.fixture(scope="module")
def model():
    days = pd.date_range("2024-01-01", periods=60).astype(str)
    sides = [people(mix).assign(when=days) for mix in ({"ann": 60}, {"dee": 30, "eve": 30})]
    with dkalign.read_domains(*sides, by="person", date="when") as domains:
        return domains.fit(AlignedClassifier(CORAL()))


@pytest.fixture
def tables(tmp_path, model):
    return Stream(tmp_path, model)


def with_bad_cells(mark="."):
    table = TABLE.astype(str)
    table[list("abcd")] = table[list("abcd")].map(lambda cell: cell.replace(".", mark))
    for row, (column, cell) in BAD_CELLS.items():
        table.loc[row, column] = cell
    return table


def assert_set_aside(stream, name, rows, table=TABLE):
    found, rest = stream.table(name), table.drop(index=rows)
    assert found.id.tolist() == rest.id.tolist()
    expected = load(stream.model).predict_proba(rest)[:, 0]
    assert found.proba_fist.astype(float).tolist() == pytest.approx(expected)
    assert stream.table(f"rejected/{name}").row.tolist() == [str(row + 1) for row in rows]
    assert (stream.log()[-1]["rows"], stream.log()[-1]["rejected"]) == (len(rest), len(rows))


WRITERS = {
    "a.csv": lambda path: with_bad_cells().to_csv(path, index=False),
    "a.csv.gz": lambda path: with_bad_cells().to_csv(path, index=False),
    "commas.csv": lambda path: with_bad_cells(",").to_csv(path, index=False, sep=";"),
    "wide.tsv": lambda path: with_bad_cells().to_csv(
        path, index=False, sep="\t", encoding="utf-16"
    ),
    "a.jsonl": lambda path: with_bad_cells().to_json(path, orient="records", lines=True),
    "a.json": lambda path: with_bad_cells().to_json(path, orient="records", indent=1),
    "a.parquet": lambda path: with_bad_cells().set_index("id").to_parquet(path),
    "a.xlsx": lambda path: with_bad_cells().to_excel(path, index=False),
    "a.feather": lambda path: with_bad_cells().to_feather(path),
}


@pytest.mark.slow
@WAYS
@pytest.mark.parametrize("name", WRITERS)
def test_bad_cells(tables, name, way):
    WRITERS[name](tables.inbox / name)
    with way():
        shown = tables.once("--proba")
    assert_set_aside(tables, name, list(BAD_CELLS))
    assert f"5 row(s) in rejected/{name}.csv. Row 1: 'a' holds '40+', not a number" in shown
    rejected = tables.table(f"rejected/{name}")
    assert rejected.id.tolist() == TABLE.id[list(BAD_CELLS)].tolist()
    for (column, cell), (_, _, reason, record) in zip(
        BAD_CELLS.values(), rejected.values, strict=True
    ):
        assert reason.startswith(repr(column)) and json.loads(record)[column] == cell


@WAYS
@pytest.mark.parametrize(
    "ending, encoding", [("\n", "utf-8"), ("\r\n", "utf-16"), ("\n", "cp1252")]
)
def test_broken_lines_beside_a_bad_cell(tables, way, ending, encoding):
    table = TABLE.astype({"a": object})
    table.loc[20, "a"] = "é"
    lines = [table[at : at + 1].to_csv(index=False, header=False) for at in range(60)]
    broken = {0: "=1,2\n", 4: '1,2,3,4,"x,dee,2024-03-01,y\n', 12: "1," * 11 + "\n", 59: '1,"a\n'}
    body = [broken.get(at, line) + "\n" * (at == 3) for at, line in enumerate(lines)]
    text = "Export\n\n" + ",".join(table) + "\n" + "".join(body)
    (tables.inbox / "a.csv").write_text(text, encoding, newline=ending)
    with way():
        shown = tables.once("--proba")
    assert_set_aside(tables, "a.csv", [0, 4, 12, 20, 59])
    first = ["1", "", "It has 2 cells, but the header has 8", "'=1,2"]
    assert tables.table("rejected/a.csv").values[0].tolist() == first
    assert "scratch" not in shown


def test_broken_json_lines_in_a_folder_of_parts(tables):
    lines = TABLE.to_json(orient="records", lines=True).splitlines(keepends=True)
    lines[3], lines[40], lines[59] = lines[3][:20] + "\n", "7\n", lines[59][:-9]
    (folder := tables.inbox / "day").mkdir()
    (folder / "part-0.jsonl").write_text("".join(lines[:30]))
    (folder / "part-1.jsonl.gz").write_bytes(gzip.compress("".join(lines[30:]).encode()))
    tables.once("--proba")
    assert_set_aside(tables, "day", [3, 40, 59])
    assert tables.table("rejected/day").record[1] == "7"


def test_frames_and_records_from_python(tables):
    table = with_bad_cells()
    batches = {"frame": table, "records": table.to_dict("records")}
    dkalign.stream(tables.model, batches, tables.out, proba=True)
    for name in batches:
        assert_set_aside(tables, name, list(BAD_CELLS))


def test_numbers_that_are_not_finite_in_every_form_of_array(stream):
    rows = two_classes(2, 30, 0.5)[0]
    kept = np.delete(np.arange(30), [0, 9, 29])
    expected = load(stream.model).predict(rows[kept]).tolist()
    rows[0, 1], rows[9], rows[29, 3] = np.nan, -np.inf, 1e300
    ragged = [[1.0, "x", 2, 3], *rows[1:9].tolist(), [1.0], *rows[10:].tolist()]
    svm = [f"0 {' '.join(f'{j}:{x}' for j, x in enumerate(row))}\n" for row in rows]
    arff = [",".join(map(str, row)) + "\n" for row in rows]
    svm[9], arff[9] = "0 1:x\n", "1,2\n"
    head = ["@relation r\n", *(f"@attribute {name} numeric\n" for name in "abcd"), "@data\n% c\n"]
    (stream.inbox / "a.svm").write_text("".join(["# c\n", *svm]))
    (stream.inbox / "a.arff").write_text("".join(head + arff))
    np.save(stream.inbox / "a.npy", rows)
    pd.DataFrame(rows, columns=list("abcd")).to_csv(stream.inbox / "a.csv", index=False)
    forms = [*stream.inbox.iterdir(), sp.csr_array(rows), zarr.array(rows), ragged]
    forms.append(da.from_array(rows, chunks=7) + 0)
    dkalign.stream(stream.model, enumerate(forms), stream.out, adapt=True)
    assert stream.statuses() == [(str(at), "done") for at in range(len(forms))]
    for name in range(len(forms)):
        assert stream.predictions(name) == expected
        assert stream.table(name).row.astype(int).tolist() == (kept + 1).tolist()
        assert stream.table(f"rejected/{name}").row.tolist() == ["1", "10", "30"]


@WAYS
@pytest.mark.parametrize("name", ["a.npz", "a.csv"])
@pytest.mark.parametrize("by", [["person"], ["person", "arm"]])
def test_rows_that_name_no_domain(tmp_path, name, by, way):
    sides = [people(mix).assign(arm="left") for mix in ({"ann": 60}, {"dee": 30, "eve": 30})]
    with dkalign.read_domains(*(each[[*"abcd", "label", *by]] for each in sides), by=by) as domains:
        stream = Stream(tmp_path, domains.fit(AlignedClassifier(CORAL())))
    table = TABLE.assign(arm="left")[["id", *"abcd", *by]]
    table.loc[3, by[0]], table.loc[40, by[-1]], table.loc[20, "b"] = "", " ", np.inf
    if name == "a.npz":
        names = {key: table[key].to_numpy(str) for key in ("id", *by)}
        np.savez(stream.inbox / name, X=table[[*"abcd"]], **names)
    else:
        stream.deliver(name, table)
    with way():
        stream.once("--proba")
    assert_set_aside(stream, name, [3, 20, 40], table)
    assert stream.table(f"rejected/{name}").id.tolist() == table.id[[3, 20, 40]].tolist()


def test_a_file_with_no_usable_row_is_skipped_whole(tables):
    tables.deliver("a.csv", TABLE.assign(a="x"))
    assert "No row can be used. Row 1: 'a' holds 'x'" in tables.once(code=2)
    tables.deliver("a.csv", TABLE)
    tables.once()
    assert tables.statuses() == [("a.csv", "skipped"), ("a.csv", "done")]
    assert not (tables.out / "rejected").exists()


def test_bad_rows_of_a_file_of_labels(tmp_path):
    table = day(0, 20).assign(label=lambda rows: rows.a)
    rows = table[list("abcd")]
    stream = Stream(tmp_path, AlignedRegressor(CORAL()).fit(rows, table.label, rows))
    stream.deliver("a.csv", table.drop(columns="label"))
    (stream.labels / "a.csv").write_text("id,label\n0-0,1\n0-1,high\n0-2,3,4\n0-3,4\n,5\n0-4,2\n")
    stream.once("--labels", stream.labels)
    assert stream.table("rejected/labels/a.csv").row.tolist() == ["2", "3", "5"]
    assert stream.log()[-1]["labelled"] == 3


def test_many_bad_rows_take_few_attempts(tmp_path, monkeypatch):
    def counted(found, *arguments):
        sizes.append(len(found.table))
        return tally_of(found, *arguments)

    sizes, tally_of = [], cells.tally_of
    monkeypatch.setattr(cells, "tally_of", counted)
    stream, table = Stream(tmp_path, small_model()), day(0, 4000).astype({"b": object})
    table.loc[::3, "b"] = "40+"
    stream.deliver("a.csv", table)
    stream.once()
    assert (stream.log()[0]["rows"], stream.log()[0]["rejected"]) == (2666, 1334)
    assert len(sizes) < 50 and sum(sizes) < 8 * 4000


@pytest.mark.parametrize("step", [1, 7, 5000])
def test_the_search_finds_every_fault_in_work_that_is_nearly_linear(step):
    def fault(run):
        tried.append(run.stop - run.start)
        return "bad" if bad[run].any() else None

    bad, tried = np.arange(4096) % step == 0, []
    assert [at for at, _ in failures(4096, fault)] == np.flatnonzero(bad).tolist()
    assert sum(tried) <= 7 * 4096
