"""Spread a pass's few tasks over the workers.

Dask starts a task where its inputs lie. It overlooks an input that many tasks share, such as a
model, only if they are over twice as many as the threads. Fewer would all queue on one worker.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle
from typing import Any

import dask


def spreading(client: Any, graph: Mapping, leaves: Sequence[Any]) -> AbstractContextManager:
    """Annotates what is submitted meanwhile. A task may still move, or outlive its worker."""
    groups = defaultdict(list)
    for key in leaves:
        groups[frozenset(graph[key].dependencies)].append(key)
    sharing = [keys for inputs, keys in groups.items() if inputs and len(keys) > 1]
    if not sharing or "workers" in dask.get_annotations():
        return nullcontext()
    threads = client.nthreads()
    # In another order each time, so that several jobs on one cluster do not meet.
    workers = random.SystemRandom().sample([*threads], len(threads))
    most = max(threads.values(), default=0)
    slots = [[each] for turn in range(most) for each in workers if turn < threads[each]]
    few = [key for keys in sharing if len(keys) <= 2 * len(slots) for key in keys]
    places = defaultdict(list, zip(few, cycle(slots)))
    return dask.annotate(workers=places.__getitem__, allow_other_workers=True)
