"""The cost of a domain's decision, and of one more name in a stream.

    python examples/benchmarks/decisions.py [fit] [stream] [--domains 1000]

Each domain has ten classes in 20 columns, with a gain and an offset of its own on each column.
"fit" has 1,000 rows a domain in Parquet, on two workers of 1 GB, and first a tenth of the domains.
"stream" brings ten new names of 50 rows in each batch.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import local_cluster, measure, shifted_classes, show, timed

COLUMNS, SOURCES, PART = 20, 5, 50


def people(names, rows):
    def person(name):
        X, y = shifted_classes(rows, COLUMNS, "source", seed=name)
        gain, offset = np.random.default_rng(name).uniform(0.7, 1.4, (2, COLUMNS)) - [[0], [1]]
        table = pd.DataFrame(X * gain + offset, dtype="f4").add_prefix("x")
        return table.assign(person=f"p{name}", label=y)

    return pd.concat(map(person, names), ignore_index=True)


def fit(folder):
    from dkalign import AlignedClassifier, read_domains

    warnings.simplefilter("ignore")
    figures = {}
    with local_cluster() as client:
        before = sum(client.run(time.process_time).values())
        with (
            timed(figures),
            read_domains(folder / "source.parquet", folder / "target", by="person") as read,
        ):
            model = read.fit(AlignedClassifier())
        figures["workers_cpu"] = sum(client.run(time.process_time).values()) - before
    decided = len(model.state_.alignment.statistics.fits) - 1
    scored = people([SOURCES, SOURCES + 1], 1000)
    return figures | {"decided": decided, "accuracy": 100 * model.score(scored, scored.label)}


def compare_fits(domains=1000):
    found = []
    for count in (domains // 10, domains):
        with tempfile.TemporaryDirectory() as name:
            people(range(SOURCES), 1000).to_parquet((folder := Path(name)) / "source.parquet")
            (folder / "target").mkdir()
            for first in range(0, count, PART):
                part = people(SOURCES + np.arange(first, min(first + PART, count)), 1000)
                part.drop(columns="label").to_parquet(folder / "target" / f"{first:06}.parquet")
            found.append(measure(fit, folder))
        show(f"{count:,} domains", found[-1])
    few, many = found
    each = (many["workers_cpu"] - few["workers_cpu"]) / (many["decided"] - few["decided"])
    return {"seconds_a_domain": each, "client_growth": many["client_mb"] / few["client_mb"]}


def stream(domains):
    import dkalign

    warnings.simplefilter("ignore")
    with dkalign.read_domains(people(range(SOURCES), 400), by="person") as read:
        model = read.fit(dkalign.AlignedClassifier())
    names = SOURCES + np.arange(domains).reshape(-1, 10)
    batches, ends = enumerate([people(each, 50).drop(columns="label") for each in names]), []
    with tempfile.TemporaryDirectory() as folder:
        dkalign.stream(model, batches, folder, callback=lambda _: ends.append(time.perf_counter()))
    first, *_, last = map(np.median, np.array_split(np.diff(ends), 5))
    return {"first_seconds": first, "last_seconds": last, "growth": last / first}


if __name__ == "__main__":
    parts = {"fit": compare_fits, "stream": lambda domains: measure(stream, domains)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--domains", type=int, default=1000)
    arguments = parser.parse_args()
    for part in arguments.parts:
        show(part, parts[part](arguments.domains))
