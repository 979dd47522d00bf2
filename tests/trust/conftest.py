import pytest
from sample_files import command, plants


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def field():
    """A target with its true labels, a fifth of which no model could guess."""
    table = plants(160, shift=2, seed=1)
    table.loc[::5, "label"] = table["label"].to_numpy()[::-5]
    return table


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    plants(120).to_csv(path := tmp_path_factory.mktemp("lab") / "lab.csv", index=False)
    return path


@pytest.fixture(scope="session")
def plant_model(lab, field):
    field.drop(columns="label").to_csv(target := lab.with_name("field.csv"), index=False)
    command("fit", lab, target, "-o", model := lab.with_name("model.zarr"))
    return model
