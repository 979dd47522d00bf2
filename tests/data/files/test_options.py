"""One declaration gives the flags, the keywords and the jobs; a model remembers each file's."""

import inspect
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from sample_files import command, held, quietly

import dkalign
from dkalign import AlignedClassifier, InputError, read_batch, read_domains
from dkalign.cli.commands import convert, fit
from dkalign.cli.predict import predict
from dkalign.cli.stream import stream
from dkalign.cli.submit import submit
from dkalign.formats.options import ColumnOptions, DomainOptions, InputOptions, declared
from dkalign.jobs.calls import Call


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "kind, commands, functions",
    [
        (DomainOptions, [fit, submit.commands["fit"]], [read_domains]),
        (ColumnOptions, [convert], []),
        (InputOptions, [predict, stream], [read_batch, dkalign.stream]),
    ],
)
def test_every_option_is_a_flag_and_a_documented_keyword(kind, commands, functions):
    names = set(declared(kind))
    for each in commands:
        assert names <= {param.name for param in each.params}
    for function in functions:
        assert names <= set(inspect.signature(function).parameters)
        assert all(f"\n{name} : " in function.__doc__ for name in names)
        with pytest.raises(TypeError, match=rf"{function.__name__}\(\) .* argument 'shet'"):
            function("a", "b", shet="x")


def test_a_job_moves_the_options_that_are_paths_and_no_others():
    os.mkdir("net")
    options = {"label": "y.npy", "target_label": "y", "encoder": "net", "labels": "a", "id": "i"}
    moved = Call("fit", {"source": "s", "target": "t", "output": "m", **options}).absolute()
    assert moved.inputs == tuple(map(os.path.abspath, ("s", "t", "y.npy", "a")))
    others = [moved.arguments[name] for name in ("encoder", "target_label", "id")]
    assert others == [os.path.abspath("net"), "y", "i"]
    assert Call("fit", {"encoder": "org/name"}).absolute().arguments == {"encoder": "org/name"}


def fitted(source, target, **options):
    """A model that has been saved and loaded."""
    for name, text in {"s.csv": source, "t.csv": target}.items():
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    with quietly(), read_domains("s.csv", "t.csv", **options) as domains:
        domains.fit(AlignedClassifier(dkalign.CORAL())).save("m.zarr")
    return dkalign.load("m.zarr")


def later(model, text, name="n.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    with read_batch(name, model, **options) as batch:
        return held(batch.X)


def month(features):
    return round(np.arctan2(*features[0, 4:6]) / (2 * np.pi) * 12) % 12 + 1


@pytest.mark.parametrize("target", ["t.csv", "t.zarr"])
def test_each_domain_keeps_its_order_of_day_and_month(target):
    Path("s.csv").write_text("when,label\n" + "01/13/2024,a\n07/20/2024,b\n03/02/2024,a\n" * 5)
    Path("t.csv").write_text("when\n" + "13/01/2024\n20/07/2024\n02/03/2024\n" * 5)
    command("convert", "t.csv", "--date", "when", "-o", "t.zarr")
    command("fit", "s.csv", target, "--date", "when", "--method", "coral", "-o", "m.zarr")
    model, frame = dkalign.load("m.zarr"), pd.DataFrame({"when": ["02/05/2024"]})
    assert month(later(model, "when\n02/05/2024\n05/31/2024\n")) == 2
    assert month(later(model, "when\n02/05/2024\n")) == 5
    assert [month(model._routed(frame, each, None, None)[1].X) for each in (1, "target")] == [2, 5]
    command("transform", "m.zarr", "n.csv", "--domain", "source", "-o", "z.zarr")
    np.testing.assert_allclose(zarr.open("z.zarr")["X"], model.transform(frame, domain="source"))


def test_the_targets_decimal_mark_settles_what_a_later_file_leaves_open():
    model = fitted("x,z,label\n" + "1.5,1,a\n9.5,2,b\n" * 5, "x;z\n" + "1,5;1\n9,5;3\n" * 5)
    assert later(model, "x;z\n1.234;1\n")[0, 0] == 1234
    assert later(model, "x\tz\n1,234\t1\n")[0, 0] == 1.234
    assert later(model, "x;z\n1.234;1.5\n")[0, 0] == 1.234
    assert later(model, "x,z\n1.234,1\n")[0, 0] == 1.234
    assert later(model, "x;z\n1.234;1\n", decimal=".")[0, 0] == 1.234


def test_a_mark_that_the_target_never_used_is_not_assumed():
    model = fitted("x,z,label\n" + "1.5,1,a\n9.5,2,b\n" * 5, "x\tz\n" + "1\t1\n9\t3\n" * 5)
    with pytest.raises(InputError, match="fraction or thousands"):
        later(model, "x;z\n1.234;1\n")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["n.csv", "n.csv.gz"])
@pytest.mark.parametrize("saved_as", ["cp1250", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.filterwarnings("error")
def test_the_encoding_is_remembered_unless_a_file_is_unicode(saved_as, name, either_way):
    text = "city,label\n" + "łódź,a\nkraków,b\n" * 5
    model = fitted(text.encode("cp1250"), text.encode("cp1250"), encoding="cp1250")
    pd.DataFrame({"city": ["łódź"] * 500}).to_csv(name, index=False, encoding=saved_as)
    with read_batch(name, model) as batch:
        assert held(batch.X).tolist() == [[0, 1]] * 500


def test_a_target_without_a_header_is_remembered_apart_from_the_source():
    np.savez("s.npz", X=np.arange(30.0).reshape(10, 3) % 7, y=np.arange(10) % 2)
    Path("t.csv").write_text("3,1,2.5\n1,5,2\n4,0,6\n")
    with quietly(), read_domains("s.npz", "t.csv") as domains:
        model = domains.fit(AlignedClassifier(dkalign.CORAL()))
    assert later(model, "1,2,3\n4,0,6\n").tolist() == [[1, 2, 3], [4, 0, 6]]
    assert later(model, "a,b,c\n4,0,6\n").tolist() == [[4, 0, 6]]


def test_a_later_file_may_name_the_columns_of_a_model_without_a_header():
    text = "red,1,a\nblue,5,b\n" * 5
    model = fitted(text, text, header=False, label="column 3")
    expected = later(model, "red,2\n")
    assert later(model, "column 2,column 1\n2,red\n").tolist() == expected.tolist() == [[2, 0, 1]]


def test_each_domain_keeps_its_sheet():
    rows = pd.DataFrame({"x": np.arange(10.0) % 4, "label": ["a", "b"] * 5})
    with pd.ExcelWriter("both.xlsx") as book:
        rows.to_excel(book, sheet_name="2023", index=False)
        rows[:3].to_excel(book, sheet_name="2024", index=False)
    rows.to_excel("t.xlsx", sheet_name="2024", index=False)
    command("fit", "both.xlsx", "t.xlsx", "--sheet", "2023", "--method", "coral", "-o", "m.zarr")
    assert "Wrote 3 " in command("predict", "m.zarr", "both.xlsx", "-o", "p.csv").stdout
    arguments = ("transform", "m.zarr", "both.xlsx", "--domain", "source", "-o", "z.zarr")
    assert "for 10 source rows" in command(*arguments).stdout
