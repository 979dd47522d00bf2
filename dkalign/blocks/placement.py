"""Know a cluster's workers, and spread a pass's few tasks over them.

Dask starts a task where its inputs lie. It overlooks an input that many tasks share, such as a
model, only if they are over twice as many as the threads. Fewer would all queue on one worker.
"""

from __future__ import annotations

import random
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import dask

_FRESH_SECONDS = 2.0
_known: WeakKeyDictionary[Any, tuple[float, dict[str, Any]]] = WeakKeyDictionary()


def recent_workers(client: Any) -> dict[str, Any]:
    """As in `scheduler_info`, which costs the scheduler more than a small pass does."""
    asked, workers = _known.get(client, (0.0, {}))
    if not workers or time.monotonic() > asked + _FRESH_SECONDS:
        workers = client.scheduler_info(n_workers=-1)["workers"]
        _known[client] = time.monotonic(), workers
    return workers


def spreading(client: Any, graph: Mapping, leaves: Sequence[Any]) -> AbstractContextManager:
    """Annotates what is submitted meanwhile. A task may still move, or outlive its worker."""
    groups = defaultdict(list)
    for key in leaves:
        groups[frozenset(graph[key].dependencies)].append(key)
    sharing = [keys for inputs, keys in groups.items() if inputs and len(keys) > 1]
    if not sharing or "workers" in dask.get_annotations():
        return nullcontext()
    threads = {address: each["nthreads"] for address, each in recent_workers(client).items()}
    # In another order each time, so that several jobs on one cluster do not meet.
    workers = random.SystemRandom().sample([*threads], len(threads))
    most = max(threads.values(), default=0)
    slots = [[each] for turn in range(most) for each in workers if turn < threads[each]]
    few = [key for keys in sharing if len(keys) <= 2 * len(slots) for key in keys]
    places = defaultdict(list, zip(few, cycle(slots)))
    return dask.annotate(workers=places.__getitem__, allow_other_workers=True)
