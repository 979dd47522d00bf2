"""ARFF as Weka reads it."""

import numpy as np
import pytest
from sample_files import held, quietly

from dkalign import AlignmentWarning, InputError, read_domains
from dkalign.blocks.scratch import Scratch
from dkalign.formats.batches import Reading
from dkalign.formats.opening import open_input

HEAD = "@relation r\n@attribute a numeric\n@attribute b string\n@attribute class {p,'q r'}\n@data\n"


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "d.arff").write_text(text, "utf-8")
        with Scratch() as scratch:
            reading = Reading(expected=("instance_weight",))
            return open_input(tmp_path / "d.arff", "data", reading, scratch).first.table

    return read


@pytest.mark.parametrize(
    ("declaration", "name", "value"),
    [
        ("@attribute 'due date code' {1,2}", "due date code", "1"),
        ("@attribute 'is real' {1,2} % a numeric code", "is real", "1"),
        ('@ATTRIBUTE\t"it\'s 5% {x}"\tREAL\t% per cent', "it's 5% {x}", 1.0),
        (r"@attribute '\'a\'\t\\b' integer [0, 9]", "'a'\t\\b", 1.0),
        ("  @attribute größe{ '1' , 2 }", "größe", "1"),
        ("@attribute date date 'yyyy'", "date", "1"),
        ("@attribute '@data' string", "@data", "1"),
    ],
)
def test_any_name_keeps_its_type(table, declaration, name, value):
    found = table(f"% A title.\n@relation\t'a b' % c\n{declaration}\n@data % rows\n1\n")
    assert found.to_pylist() == [{name: value, "instance_weight": 1}]


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("1.5,x,p", (1.5, "x", "p", 1)),
        ("1.5\tx\t'q r'", (1.5, "x", "q r", 1)),
        (" 1.5 , x  p % it's the first", (1.5, "x", "p", 1)),
        ("?,'?',?", (None, "?", None, 1)),
        (",x,", (None, "x", None, 1)),
        ("1, ,p,{2}", (1, None, "p", 2)),
        (r"""-1e3,"5% of {a,b}\n\"c\"",p""", (-1000, '5% of {a,b}\n"c"', "p", 1)),
        ("1,'{',p", (1, "{", "p", 1)),
        ("1,x,p,{0.25}", (1, "x", "p", 0.25)),
        ("1,x,p { 3 } % heavy", (1, "x", "p", 3)),
        ("{}", (0, "0", "p", 1)),
        ("{0 2}", (2, "0", "p", 1)),
        ("{1 'x y',\t2 'q r'}", (0, "x y", "q r", 1)),
        ("{0 ?, 2 'q r'}, {5}", (None, "0", "q r", 5)),
        ("{},{0}", (0, "0", "p", 0)),
    ],
)
def test_a_row(table, line, row):
    found = table(f"{HEAD}\n% No row.\n{line}\r\n \t\n")
    assert [tuple(each.values()) for each in found.to_pylist()] == [row]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,x,p\n1,'5%'", "Line 7 has a bad data format: .1,'5%'"),
        (HEAD + "1,x,p,5", "Line 6 has a bad data format"),
        (HEAD + "1,x,{5}", "Line 6 has a bad data format"),
        (HEAD + "1,x,'q", "Line 6 has a bad layout"),
        (HEAD + "1,x,p\n\n1,x,q", "Line 8 has a bad nominal value: '1,x,q'"),
        (HEAD + "?,x,p\none,x,p", "Line 7 has a bad numerical value"),
        (HEAD + "1,x,p,{much}", "Line 6"),
        (HEAD + "{3 1}", "Line 6"),
        (HEAD + "{0 1, 2", "Line 6"),
        ("@attribute bag relational\n", "Line 1 has a bad attribute type"),
        ("@attribute cut {" + "value," * 60, "Line 1 has a bad attribute format: .@attribute cut"),
        ("@attribute odd {" + "value," * 60 + "it's 'a b'}\n@data\nx", "Line 1"),
        (HEAD[:-6], "truncated"),
    ],
)
def test_a_fault_is_named(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text)


def test_instance_weights_are_used_on_request_and_are_never_a_feature(tmp_path, either_way):
    weights = np.arange(30) % 4 / 2
    rows = [f"{at * 0.37 % 1:.2f},{'pq'[at % 2]},{{{w}}}" for at, w in enumerate(weights)]
    head = "@relation r\n@attribute a numeric\n@attribute class {p,q}\n@data\n"
    (path := tmp_path / "d.arff").write_text(head + "\n".join(rows).replace(",{1.0}", ""))
    with (
        pytest.warns(AlignmentWarning, match="`weight='instance_weight'`"),
        read_domains(path, path) as domains,
    ):
        assert domains.X.shape == (30, 1) and domains.sample_weight is None
    with quietly(), read_domains(path, path, weight="instance_weight") as domains:
        assert domains.X.shape == domains.Xt.shape == (30, 1)
        assert list(held(domains.sample_weight)) == list(weights)
