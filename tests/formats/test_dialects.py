"""A table gives the same rows however it was saved, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import in_pieces, parsed_frame, plants, quietly

from dkalign import AlignmentWarning, InputError, read_domains
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch
from dkalign.formats.batches import Reading, Request
from dkalign.formats.opening import open_input
from dkalign.formats.text import lines as plain
from dkalign.formats.text.decoding import USUAL, decoded
from dkalign.formats.text.quotes import Quotes
from dkalign.storage import workspace

TABLE = plants()
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def zipped(data, *extras):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in extras:
            archive.writestr(name, "")
        archive.writestr("table.csv", data)
    return buffer.getvalue()


VARIANTS = {
    "semicolons.csv": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted-decimal-commas.csv": TABLE.to_csv(index=False, decimal=","),
    "thousands.csv": TABLE.assign(mass=TABLE.mass.map("{:,.1f}".format)).to_csv(index=False),
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t"),
    "pipes.dat": TABLE.to_csv(index=False, sep="|"),
    "all-quoted.csv": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "utf16.txt": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "aligned.txt": TABLE.to_csv(index=False, sep="|").replace("|", "    ").replace("\n", " \n  "),
    "units.csv": f"{HEADER}\n,cm,-,,\n{BODY}",
    "mean.csv": CLEAN + "Mean,4.1,3000.5,,\nStd,1.1,2.5,,\n",
    "windows.csv": CLEAN.encode("cp1252"),
    "gzip.csv.gz": gzip.compress(CLEAN.encode()),
    "bzip.csv.bz2": bz2.compress(CLEAN.encode()),
    "xz.csv.xz": lzma.compress(CLEAN.encode("utf-16")),
    "zstd.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip.csv.zip": zipped(CLEAN),
    "folder.csv.zip": zipped(CLEAN, "d/", "d/.DS_Store", "__MACOSX/d/._table.csv"),
    "title.csv": f'Survey of 12" pots, spring\n\n{CLEAN}',
    "title-with-a-name.csv": f"Label,Spring batch,,,\nOn mass, label, and site\n{CLEAN}",
    "spaces.csv": TABLE.to_csv(index=False, sep="|", quoting=csv.QUOTE_NONNUMERIC).replace(
        "|", ", "
    ),
    "space-separated.txt": TABLE.to_csv(index=False, sep=" "),
    "key-case.jsonl": TABLE.to_json(orient="records", lines=True)[::-1].replace("ssam", "ssaM", 3)[
        ::-1
    ],
    "padded-title.csv": f"Survey,,,,\nExported,2024-05-01,,,\n,,,,\n{CLEAN}",
    "excel-hint.csv": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "blank-rows.csv": CLEAN.replace("\n010", "\n\n  \n,,,,\n010") + "\n\n",
    "repeated-header.csv": CLEAN.replace("\n050", f"\n{HEADER}\n050"),
    "totals.csv": CLEAN + "Total,301.5,,,\n",
    "trailing-separator.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "no-final-newline.csv": CLEAN.rstrip(),
    "index.csv": TABLE.to_csv(),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True),
    "lines.jsonl.gz": gzip.compress(TABLE.to_json(orient="records", lines=True).encode()),
    "array.json": TABLE.to_json(orient="records", indent=1),
    "table.parquet": TABLE.astype({"site": "category"}).to_parquet(row_group_size=25),
}


def written(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_table_that_was_saved(name, tmp_path, either_way):
    with quietly():
        frame = parsed_frame(written(tmp_path, name, VARIANTS[name]))
    expected = TABLE.assign(site=TABLE.site.str.lower())
    assert frame.to_dict("list") == expected.to_dict("list")


@pytest.mark.slow
@settings(max_examples=60)
@given(
    rows=st.lists(
        st.lists(st.text('ab é字,;\t|"\n', max_size=12), min_size=2, max_size=2),
        min_size=1,
        max_size=30,
    ),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "A title\n", "One\n\nTwo\n"]),
    compressed=st.booleans(),
    piece_bytes=st.integers(8, 400),
)
def test_any_dialect_and_piece_size_gives_the_same_cells_in_order(
    tmp_path_factory, rows, delimiter, line_end, quoting, encoding, title, compressed, piece_bytes
):
    rows = [[first, str(index), second] for index, (first, second) in enumerate(rows)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows([["first", "number", "second"], *rows])
    data = (title + text.getvalue()).encode(encoding)
    name, data = ("t.csv.gz", gzip.compress(data)) if compressed else ("t.csv", data)
    path = written(tmp_path_factory.mktemp("dialect"), name, data)
    with in_pieces(piece_bytes), Scratch() as scratch:
        opened = open_input(path, "data", Reading(expected=("number",)), scratch)
        tables = [cells.table for piece in opened.pieces for cells in piece.read(Request())]
    assert [list(row.values()) for row in pa.concat_tables(tables).to_pylist()] == rows


@pytest.mark.slow
@settings(max_examples=30)
@given(
    values=st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=30),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (",", ",")]),
    form=st.sampled_from(["csv", "jsonl", "parquet"]),
    piece_bytes=st.integers(100, 600),
)
def test_numbers_survive_any_format_exactly(tmp_path_factory, values, dialect, form, piece_bytes):
    table = pd.DataFrame({"x": [0.25, *values], "y": 0.5, "label": "a"})
    path = tmp_path_factory.mktemp("numbers") / f"t.{form}"
    if form == "csv":
        table.to_csv(path, index=False, sep=dialect[0], decimal=dialect[1])
    elif form == "jsonl":
        path.write_text(
            "".join(f'{{"x": {x!r}, "y": 0.5}}\n' for x in table.x).replace("nan", "null")
        )
    else:
        table.to_parquet(path, row_group_size=7)
    with in_pieces(piece_bytes):
        np.testing.assert_array_equal(parsed_frame(path).x, table.x)


@settings(max_examples=300)
@given(st.text('a,"\n', max_size=20))
def test_the_quote_scan_agrees_with_pythons_parser_even_on_stray_quotes(text):
    rows = list(csv.reader(io.StringIO(f"{text}\nlast\n")))
    assert Quotes(f"{text}\n".encode(), ",").ends_inside == (rows[-1] != ["last"])


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1 234,5", 1234.5),
        ("1.234.567,5", 1234567.5),
        ("1'234.5", 1234.5),
        ("−2,5", -2.5),
        ("(2.5)", -2.5),
        ("2,5 €", 2.5),
        ("$1,200.50", 1200.5),
        ("12.5%", 0.125),
        ("1,5E+03", 1500),
        ("７．２５", 7.25),
        ("n/a", np.nan),
        ("#DIV/0!", np.nan),
    ],
)
def test_spelled_numbers(cell, number, tmp_path):
    frame = parsed_frame(written(tmp_path, "t.csv", f"x;label\n{cell};a\n7;b\n"))
    np.testing.assert_array_equal(frame.x, [number, 7])


def test_a_mark_that_could_mean_either_is_refused_until_named(tmp_path):
    path = written(tmp_path, "t.csv", "x;label\n987;a\n1.234;b\n")
    with pytest.raises(InputError, match=r"data row 2.*'1\.234'.*`decimal=`"):
        parsed_frame(path)
    assert parsed_frame(path, decimal=",").x[1] == 1234
    assert parsed_frame(path, decimal=".").x[1] == 1.234


@pytest.mark.filterwarnings("error")
def test_points_among_decimal_commas_mark_thousands(tmp_path):
    path = written(tmp_path, "t.csv", "x;pay;n;label\n0,05;8.423;1.200;a\n0,14;9.728;850;b\n")
    assert parsed_frame(path)[["pay", "n"]].values.tolist() == [[8423, 1200], [9728, 850]]


NANOMETRES = np.linspace(1100, 2498, 100)
PEAKS = np.exp(-(((NANOMETRES - 1800) / 300) ** 2)) * np.linspace(1, 2, 9)[:, None]


def spectra(folder, rows, *subheaders):
    header = ["label", *(f"band {at}" for at in range(rows.shape[1]))]
    lines = [header, *subheaders, *(["ab"[at % 2], *row] for at, row in enumerate(rows))]
    return written(folder, "t.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))


@pytest.mark.parametrize("first", ["", "nm", 0])
@pytest.mark.parametrize("axis", [NANOMETRES, (1e7 / NANOMETRES).round(1), np.arange(100)])
def test_a_second_header_of_numbers_is_no_sample(axis, first, tmp_path):
    with pytest.warns(AlignmentWarning, match="row of wavelengths"):
        frame = parsed_frame(spectra(tmp_path, 900 * PEAKS, [first, *axis]))
    np.testing.assert_array_equal(frame.drop(columns="label"), 900 * PEAKS)


@pytest.mark.parametrize("rows", [PEAKS, PEAKS[:, :45], np.arange(900.0).reshape(9, -1)])
def test_a_first_sample_that_rises_steadily_like_the_others_stays(rows, tmp_path):
    np.testing.assert_array_equal(parsed_frame(spectra(tmp_path, rows)).drop(columns="label"), rows)


@settings(max_examples=100)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_unicode_is_never_taken_for_another_encoding(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert decoded(f"a{text}".encode(encoding), USUAL, "t", set()) == f"a{text}"


def test_control_characters_in_a_files_name_are_shown_escaped(tmp_path):
    name, shown = "a\x1bc\nb.csv", r"a\\x1bc\\nb\.csv"
    with pytest.raises(InputError, match=f"{shown} does not exist"):
        parsed_frame(tmp_path / name)
    with pytest.warns(AlignmentWarning, match=shown):
        parsed_frame(written(tmp_path, name, VARIANTS["totals.csv"]))
    for location in (written(tmp_path, name, CLEAN + "1,2\n"), tmp_path):
        with pytest.raises(InputError, match=f"{shown}, line 92"):
            parsed_frame(location)


@pytest.mark.parametrize(("encoding", "word"), [("cp1250", "dąb"), ("cp1254", "meşe")])
def test_an_assumed_encoding_is_reported_and_can_be_named(encoding, word, tmp_path):
    path = written(tmp_path, "t.csv", f"x,label\n1.5,{word}\n2.5,pine\n".encode(encoding))
    with pytest.warns(AlignmentWarning, match="read as Windows-1252.*`encoding=`"):
        parsed_frame(path)
    assert list(parsed_frame(path, encoding=encoding).label) == [word, "pine"]
    with pytest.raises(InputError, match="Unknown encoding"):
        parsed_frame(path, encoding="hex")


def test_tab_separated_text_need_not_be_quoted(tmp_path):
    path = written(tmp_path, "t.tsv", 'id\tx\n"Hi" she said\t1.5\n"open\t2.5\n5" disk\t3.5\n')
    assert list(parsed_frame(path).id) == ['"Hi" she said', '"open', '5" disk']


@pytest.mark.parametrize("label", ["a", "a,b"])
def test_a_wide_table_is_read_and_its_faults_named(label, tmp_path):
    table = pd.DataFrame(np.arange(4 * 2500).reshape(4, -1) / 4).add_prefix("g").assign(label=label)
    text = table.to_csv(index=False)
    assert parsed_frame(written(tmp_path, "t.csv", text)).equals(table)
    with pytest.raises(InputError, match="line 6 has 2 cells"):
        parsed_frame(written(tmp_path, "t.csv", text + "1,2\n"))


def test_numbers_may_name_columns(tmp_path):
    path = written(tmp_path, "t.csv", "400,402,404\n0.5,0.25,0.75\n0.1,0.3,0.2\n")
    assert list(parsed_frame(path).columns) == ["400", "402", "404"]


def test_without_a_header_columns_go_by_position(tmp_path):
    path = written(tmp_path, "t.csv", "5.1,3.5,1.4,oak\n4.9,3.0,1.3,oak\n")
    with pytest.warns(AlignmentWarning, match="no header"):
        assert list(parsed_frame(path, label="column 4")["column 1"]) == [5.1, 4.9]
    with pytest.raises(InputError, match="no header"):
        parsed_frame(path, label="species")


def test_a_small_file_that_unpacks_large_stays_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "SMALL_BYTES", 2**12)
    monkeypatch.setattr(workspace, "PIECE_BYTES", 2**14)
    path = written(tmp_path, "t.csv.gz", gzip.compress(b"x,label\n" + b"0.5,a\n" * 9000))
    with read_domains(path, path) as domains:
        assert isinstance(domains.X, Rows) and len(domains.X) == 9000


ROW_70 = CLEAN.splitlines()[71]
JSON = VARIANTS["lines.jsonl"]
FAULTS = {
    "short.csv": (CLEAN.replace(ROW_70, "070,1.5"), "line 72 has 2 cells, but the header has 5"),
    "long.csv": (CLEAN.replace(ROW_70, ROW_70 + ",x"), "line 72 has 6 cells"),
    "word.csv": (CLEAN.replace(ROW_70, "070,1o,2,a,oak"), "data row 71: 'leaf length' holds '1o'"),
    "infinite.csv": (CLEAN.replace(ROW_70, "070,inf,2,a,oak"), "data row 71.*infinite"),
    "marks.csv": (CLEAN.replace(ROW_70, '070,"1,5",2,a,oak'), "data row 71.*decimal mark"),
    "open-quote.csv": (CLEAN + '090,1,2,Paris,"oa', "line 92: a quoted cell"),
    "inner-quote.csv": (CLEAN.replace(ROW_70, '070,1,2,"a"b",oak'), "line 72: a quoted cell"),
    "bad-byte.csv": (CLEAN.encode().replace(b"\n070", b"\n\x8170"), "not UTF-8.*`encoding=`"),
    "utf16-no-mark.csv": (CLEAN.encode("utf-16-le"), "`encoding='utf-16-le'`"),
    "units.csv": (
        f"{HEADER}\nno.,cm,g,town,kind\n{BODY}",
        "data row 1: 'leaf length' holds 'cm'.*units",
    ),
    "words.csv": (TABLE.iloc[:, 2:].to_csv(index=False, header=False), "no header.*`header=False`"),
    "label.csv": (CLEAN.replace(ROW_70, ROW_70 + "x" * 2000), "data row 71.*1,000 characters"),
    "zeros.csv": (CLEAN.encode() + bytes(64), "zero bytes"),
    "no-header.csv": ("Trees\n5.1,3.5,1.4,oak\n4.9,3.0,1.3,oak\n", "no header"),
    "header-only.csv": (HEADER, "no rows"),
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\n \n", "no rows"),
    "twice.csv": (CLEAN.replace("mass", "leaf length"), "several columns named"),
    "cut.csv.gz": (VARIANTS["gzip.csv.gz"][:-40], "truncated"),
    "two.csv.zip": (zipped(CLEAN, "other.csv"), "must hold one file"),
    "plain.csv.gz": (CLEAN, "not gzip"),
    "cut.csv.zst": (VARIANTS["zstd.csv.zst"][:-40], "truncated"),
    "cut.jsonl": (JSON[:-20], "line 90.*truncated"),
    "numbers.jsonl": (JSON + "5\n", "line 91: Expecting an object"),
    "deep.jsonl": ("[" * 100_000, "Nested too deeply"),
    "cut.parquet": (VARIANTS["table.parquet"][:-100], "truncated or is not Parquet"),
    "book.xlsx": (b"PK", "is not a workbook"),
    "binary.csv": (np.random.default_rng(0).bytes(3000), "binary.csv"),
    "wide.csv": (",".join(f"c{index}" for index in range(50_001)), "50,001 columns"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_place(name, tmp_path, either_way):
    content, message = FAULTS[name]
    with quietly(), pytest.raises(InputError, match=message):
        parsed_frame(written(tmp_path, name, content))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_an_endless_line_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "MAX_RECORD_BYTES", 2**17)
    data = CLEAN.encode() + b"x" * 2**22
    path = written(tmp_path, name, gzip.compress(data) if name.endswith("gz") else data)
    with in_pieces(2**20), pytest.raises(InputError, match="longer than the limit"):
        parsed_frame(path)


@pytest.mark.parametrize(
    ("content", "form"),
    [
        ("time,x\n2024-01-01 12:30:00,1.5\n", "delimited"),
        ("2024-01-01 12:30\t1.5\n2024-01-02 12:30\t2.5\n", "delimited"),
        ("n time x\n1 12:30 1.5\n2 12:31 2.5\n3 12:32 3.5\n", "delimited"),
        ("# made: today\r\n\r\n-1 \r\n+1 12:30 14:.5\r\n", "svmlight"),
        ("1.5e-3 qid:1 2:-4\n", "svmlight"),
    ],
)
def test_a_time_of_day_is_not_taken_for_svmlight(content, form, tmp_path):
    with Scratch() as scratch:
        path = written(tmp_path, "0.part", content)
        assert open_input(path, "data", Reading(), scratch).format == form


def test_a_file_is_cut_between_lines_in_any_store(place):
    with fsspec.open(f"{place}/t.csv", "wb") as file:
        file.write(CLEAN.encode())
    with in_pieces(1024):
        assert parsed_frame(f"{place}/t.csv").id.tolist() == TABLE.id.tolist()
