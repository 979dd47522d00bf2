"""Small tables and corpora, and ways to read them in memory or in pieces."""

import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp
from click.testing import CliRunner

from dkalign import AlignmentWarning
from dkalign.blocks.passes import collect
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch
from dkalign.cli.main import cli
from dkalign.data.sides import read_alone
from dkalign.formats.options import ColumnOptions
from dkalign.storage import workspace

SPECIES = np.array(["café", "oak", "pine"])
TOPICS = {
    "sport": "goal match team coach league striker referee season",
    "food": "recipe oven flour butter simmer garlic onion dough",
}


def plants(n=90, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    kinds = random.integers(3, size=n)
    return pd.DataFrame(
        {
            "id": [f"{index:03d}" for index in range(n)],
            "leaf length": (4 * kinds + shift + random.normal(size=n)).round(2),
            "mass": (2000 + 3000 * (kinds == 1) + 300 * random.normal(size=n)).round(1),
            "site": random.choice(["Zürich", "São Paulo", "Paris, TX"], n),
            "label": SPECIES[kinds],
        }
    )


def articles(n=80, filler="the a of and with", seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(list(TOPICS), n)
    words = [random.choice(f"{TOPICS[label]} {filler}".split(), 14) for label in labels]
    texts = [f'{" ".join(row[:7])},\n"{" ".join(row[7:])}"' for row in words]
    return pd.DataFrame({"id": [f"a{index}" for index in range(n)], "text": texts, "label": labels})


@contextmanager
def in_pieces(size=512):
    """Treat every input as a large one, to be parsed by Dask in pieces of `size` bytes."""
    with mock.patch.multiple(workspace, SMALL_BYTES=0, PIECE_BYTES=size):
        yield


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AlignmentWarning)
        yield


def held(data):
    return collect("test", data) if isinstance(data, Rows) else data


def dense(data):
    data = held(data)
    return data.toarray() if sp.issparse(data) else data


def parsed_frame(path, **options):
    """What the reader makes of a table: its features, labels and ids by role."""
    with Scratch() as space:
        parsed = read_alone(path, ColumnOptions(**options), space)
        frame = pd.DataFrame(dense(parsed.values), columns=parsed.columns.features)
        for name, levels in zip(parsed.columns.categorical, parsed.levels, strict=True):
            frame[name] = [levels[int(code)] for code in frame[name]]
        for name, data in {"label": parsed.labels, "id": parsed.ids}.items():
            if data is not None:
                frame[name] = held(data).tolist()
    return frame


def command(*arguments, code=0):
    """Run the command line in this process; any exception but an exit fails the test."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
