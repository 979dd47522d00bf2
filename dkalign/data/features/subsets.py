"""Some of an input's rows, as if its file had held no others. Nothing is parsed again."""

from dataclasses import replace
from functools import partial
from itertools import compress
from operator import add
from typing import Any

import numpy as np

from dkalign.data.features.batch_features import totals_of
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.terms import documents_with_terms
from dkalign.data.selection import selection
from dkalign.linalg.arrays import Array, Block
from dkalign.storage.row_sources import mapped, reduced


def subset(found: Extracted, chosen: Array, name: str) -> Extracted:
    """The rows where `chosen` is true, with their own totals and categories."""
    choose = selection(chosen)
    members = ("values", "labels", "ids", "weights", "embeddings")
    rows: Any = {key: data for key in members if (data := getattr(found, key)) is not None}
    rows = {key: choose(data) for key, data in rows.items()}
    names = {role: choose(data) for role, data in found.names.items()}
    table = None if found.table is None else subset(found.table, chosen, name)
    found = replace(found, name=name, names=names, table=table, partitions=None, **rows)
    if found.kind == "text":
        return replace(found, totals=reduced("counting terms", _term_totals, add, found.values))
    return _recounted(found) if found.kind == "table" else found


def _term_totals(_start: int, counts: Block) -> Array:
    return documents_with_terms(counts)


def _recounted(found: Extracted) -> Extracted:
    tally = partial(_table_totals, list(map(len, found.levels)))
    totals, *counts = reduced("counting cells", tally, _each_added, found.values)
    return replace(
        found,
        values=mapped(
            found.values, partial(_recoded, [np.cumsum(each > 0) - 1 for each in counts])
        ),
        totals=totals,
        levels=tuple(map(tuple, map(compress, found.levels, counts))),
        level_counts=tuple(tuple(each[each > 0].tolist()) for each in counts),
    )


def _table_totals(sizes: list[int], _start: int, block: Array) -> list[Array]:
    numbers, codes = np.split(block, [block.shape[1] - len(sizes)], axis=1)
    pairs = zip(codes.T.astype(int), sizes, strict=True)
    return [totals_of(numbers), *(np.bincount(column, minlength=size) for column, size in pairs)]


def _each_added(first: list[Array], second: list[Array]) -> list[Array]:
    return list(map(add, first, second))


def _recoded(codes: list[Array], block: Array) -> Array:
    block = block.copy() if codes else block
    for column, new in enumerate(codes, start=block.shape[1] - len(codes)):
        block[:, column] = new[block[:, column].astype(int)]
    return block
