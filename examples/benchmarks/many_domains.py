"""Many people: accuracy from CSV files and in a stream, the cost of domains, and cross-validation.

    python examples/benchmarks/many_domains.py people [--splits 4]
    python examples/benchmarks/many_domains.py cost [--rows 1000000] [--domains 1000]
    python examples/benchmarks/many_domains.py crossval [--repeats 3]

The people are the eight of `emg_myo`, in the folder that `DKALIGN_DATA` names. Nothing is set but
the columns' roles, and a target's labels only score. To score with a selector that never saw
these people, set `DKALIGN_COEFFICIENTS` to the file that `python -m coefficients` writes for them.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
import warnings
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
from harness import local_cluster, measure, shifted_classes, show, timed

sys.path.insert(0, str(Path(__file__).parents[1]))

ROLES = "--label gesture --by person"
BATCHES, KILLED_AFTER = 12, 5
COLUMNS, PARTS = 20, 8


def dkalign(arguments):
    """Run a command in this process, and return its standard output."""
    from dkalign.cli.main import cli

    with (
        contextlib.redirect_stdout(io.StringIO()) as said,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        cli([*arguments.split(), "--quiet"], standalone_mode=False)
    return said.getvalue()


def process(arguments):
    return [sys.executable, "-m", "dkalign", *arguments.split(), "--quiet"]


@contextlib.contextmanager
def empty_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Path(folder)


def armbands():
    from lab_data import table

    return table("emg_myo", by="person", label="gesture")


def split(everyone, number):
    """Five people as the source, two as targets, and a newcomer. Four splits target everyone."""
    names = np.roll(everyone.person.unique(), -2 * number)
    return [everyone[everyone.person.isin(some)] for some in (names[:5], names[5:7], names[7:])]


def unlabelled(rows, path):
    rows.drop(columns="gesture").to_csv(path, index=False)
    return path


def accuracy(model, rows, flags=""):
    dkalign(f"predict {model} {unlabelled(rows, 'rows.csv')} -o out.csv --overwrite {flags}")
    return percent(pd.read_csv("out.csv"), rows)


def percent(predictions, rows):
    return 100 * float(np.mean(predictions.prediction.to_numpy() == rows.gesture.to_numpy()))


def fitted(target, roles=ROLES, source="source.csv"):
    dkalign(f"fit {source} {unlabelled(target, 'target.csv')} {roles} -o model.zarr --overwrite")
    return "model.zarr"


def from_files(source, targets, newcomer):
    source.drop(columns="person").to_csv("pooled.csv", index=False)
    pooled = targets.drop(columns="person")
    figures = {"pooled": accuracy(fitted(pooled, "--label gesture", "pooled.csv"), pooled)}
    model = fitted(targets)
    return figures | {
        "by_person": accuracy(model, targets),
        "newcomer_unadapted": accuracy(model, newcomer, "--no-adapt"),
        "newcomer_adapted": accuracy(model, newcomer),
    }


def in_a_stream(targets, newcomer):
    """The fit sees a quarter of the targets' rows. The rest come shuffled with the newcomer's.

    The last third of the batches is scored: as the stream predicted it, and by a fit on all rows
    of each person alone.
    """
    everyone, early = pd.concat([targets, newcomer]), targets.sample(frac=0.25, random_state=0)
    later = everyone.drop(early.index).sample(frac=1, random_state=0)
    batches = [later.iloc[at] for at in np.array_split(np.arange(len(later)), BATCHES)]
    Path("inbox").mkdir()
    names = [Path(unlabelled(rows, f"inbox/{at:02}.csv")).name for at, rows in enumerate(batches)]
    stream = f"stream {fitted(early)} inbox --adapt --proba --once --settle 0 -o"
    dkalign(f"{stream} unbroken")
    killed_after = killed(f"{stream} broken", Path("broken/log.jsonl"))
    dkalign(f"{stream} broken")
    unbroken, broken = (
        [pd.read_csv(f"{folder}/{name}.csv") for name in names] for folder in ("unbroken", "broken")
    )
    last = pd.concat(batches[-BATCHES // 3 :])
    alone = [
        len(rows) * accuracy(fitted(everyone[everyone.person == name]), rows)
        for name, rows in last.groupby("person")
    ]
    return {
        "stream": percent(pd.concat(unbroken[-BATCHES // 3 :]), last),
        "each_alone": sum(alone) / len(last),
        "killed_after_batches": killed_after,
        "resumes_the_same": pd.concat(unbroken).equals(pd.concat(broken)),
    }


def killed(arguments, log):
    """Kill a stream part of the way through, and return how many batches it had logged."""

    def logged():
        return log.read_text().count("\n") if log.exists() else 0

    with subprocess.Popen(process(arguments), stderr=subprocess.DEVNULL) as running:
        while logged() < KILLED_AFTER and running.poll() is None:
            time.sleep(0.01)
        running.kill()
    if not KILLED_AFTER <= logged() < BATCHES:
        raise RuntimeError(f"The stream ended by itself, after {logged()} batches.")
    return logged()


def people(args):
    everyone, found = armbands(), []
    for number in range(args.splits):
        source, targets, newcomer = split(everyone, number)
        with empty_folder():
            source.to_csv("source.csv", index=False)
            found.append(from_files(source, targets, newcomer) | in_a_stream(targets, newcomer))
        print(f"split {number + 1}: {json.dumps(pd.Series(found[-1]).map(rounded).to_dict())}")
    means = pd.DataFrame(found).select_dtypes(float).mean()
    show("mean", means.to_dict())


def rounded(value):
    return round(value, 1) if isinstance(value, float) else value


def write_people(folder, rows, domains):
    """Half of the people are the source. `person` names each, and `side` names only the two sides.

    Every person has a gain and an offset of their own on each column.
    """
    for seed, side in enumerate(("source", "target")):
        random, each = np.random.default_rng(seed), domains // 2
        gains, offsets = random.uniform(0.7, 1.4, (2, each, COLUMNS)) - [[[0]], [[1]]]
        (folder / side).mkdir()
        for part, at in enumerate(np.array_split(np.arange(rows // 2), PARTS)):
            X, y = shifted_classes(len(at), COLUMNS, "source", seed=seed * PARTS + part)
            who = random.integers(each, size=len(at))
            table = pd.DataFrame(X * gains[who] + offsets[who], dtype="f4").add_prefix("x")
            table = table.assign(person=[f"{side}-{n}" for n in who], side=side, gesture=y)
            if side == "target" and part == 0:
                table.to_parquet(folder / "scored.parquet")
            hidden = ["gesture"] * (side == "target")
            table.drop(columns=hidden).to_parquet(folder / side / f"{part}.parquet")


def fit_people(folder, by):
    from dkalign import AlignedClassifier, read_batch, read_domains

    warnings.simplefilter("ignore")
    figures, other = {}, "side" if by == "person" else "person"
    roles = {"label": "gesture", "by": by, "ignore": [other]}
    with local_cluster(), timed(figures):
        with read_domains(folder / "source", folder / "target", **roles) as domains:
            model = domains.fit(AlignedClassifier())
        model.save(folder / f"{by}.zarr")
    with read_batch(folder / "scored.parquet", model) as batch:
        predicted = np.asarray(model.predict(batch.X, sample_domain=batch.sample_domain))
    truth = pd.read_parquet(folder / "scored.parquet").gesture
    return figures | {"accuracy": 100 * float(np.mean(predicted == truth))}


def adapt_or_refit(repeats=3):
    """In memory, for the newcomer of the first split."""
    from dkalign import AlignedClassifier

    def rows(table):
        return table.drop(columns=["person", "gesture"]).to_numpy()

    def fit(target):
        names = {"sample_domain": source.person, "target_domain": target.person}
        return AlignedClassifier().fit(rows(source), source.gesture, rows(target), **names)

    warnings.simplefilter("ignore")
    source, targets, newcomer = split(armbands(), 0)
    model, figures = fit(targets), {}
    for _ in range(repeats):
        with timed(figures, "adapt_seconds"):
            adapted = copy(model).adapt(rows(newcomer), sample_domain=newcomer.person)
        with timed(figures, "refit_seconds"):
            refitted = fit(pd.concat([targets, newcomer]))
    for name, each in {"adapt": adapted, "refit": refitted}.items():
        predicted = each.predict(rows(newcomer), sample_domain=newcomer.person)
        figures[f"{name}_accuracy"] = 100 * float(np.mean(predicted == newcomer.gesture))
    return figures | {"ratio": figures["adapt_seconds"] / figures["refit_seconds"]}


def cost(args):
    with tempfile.TemporaryDirectory() as name:
        write_people(folder := Path(name), args.rows, args.domains)
        show(f"{args.rows:,} rows in 2 domains", two := measure(fit_people, folder, "side"))
        show(f"in {args.domains:,} domains", many := measure(fit_people, folder, "person"))
    show("ratio", {"seconds": many["seconds"] / two["seconds"]})
    show("a new person", measure(adapt_or_refit))


def crossval(args):
    """The times are of the whole command, with its imports and the start of its workers."""
    with empty_folder():
        armbands().to_csv("all.csv", index=False)
        command, seconds = f"crossval all.csv {ROLES} --json", {}
        result = json.loads(dkalign(command))
        for each in [*result["domains"], {"name": "mean", **result["mean"]}]:
            show(each["name"], {key: 100 * each[key] for key in ("score", "unadapted")})
        for workers in (1, 2) * args.repeats:
            with timed(seconds, f"seconds_on_{workers}"):
                arguments = process(f"{command} --workers {workers}")
                subprocess.run(arguments, check=True, capture_output=True)
    if seconds:
        show("workers", seconds | {"speed_up": seconds["seconds_on_1"] / seconds["seconds_on_2"]})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    defaults = {
        people: {"splits": 4},
        cost: {"rows": 1_000_000, "domains": 1000},
        crossval: {"repeats": 3},
    }
    for run, options in defaults.items():
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name, default in options.items():
            command.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
