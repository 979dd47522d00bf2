"""The headline ratios of docs/performance.md, from one run of the other scripts' parts.

    DKALIGN_DATA=... python examples/benchmarks/headline.py [NAME ...] [--against CHECKOUT]

With no name it runs them all but "svm", whose peer alone takes six minutes or more. "tables",
"stream" and "solvers" give ratios only `--against` a checkout of another release. Keep the machine
otherwise idle.
"""

import argparse
from functools import partial

import corpus
import decisions
import default_fit
import exact
import growing
import income
import landmarks
import large_cells
import small_batches
import startup
from harness import show, timed


def parts(checkout):
    return {
        "income": income.compare_peer,
        "workers": income.compare_workers,
        "scheduler": partial(landmarks.compare_many, worker_counts=[2]),
        "cells": partial(large_cells.speed, 100_000),
        "startup": startup.compare,
        "stream": partial(small_batches.compare, checkout),
        "solvers": partial(landmarks.compare_release, checkout),
        "decisions": decisions.compare_fits,
        "text": corpus.compare_generated,
        "reviews": corpus.compare_reviews,
        "tables": partial(default_fit.compare_tables, checkout),
        "counts": default_fit.compare_counts,
        "kot": landmarks.PARTS["fastest"],
        "exact": exact.compare_fits,
        "mnist": growing.run_mnist,
        "serial": landmarks.compare_serial,
        "memory": partial(growing.compare_rows, growing.HARD_ROWS[-1:]),
        "svm": growing.compare_svm,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(parts(None)))
    parser.add_argument("--against", metavar="CHECKOUT")
    arguments = parser.parse_args()
    known, found = parts(arguments.against), {}
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no part is called {min(unknown)}. Choose among {', '.join(known)}")
    for name in arguments.names or [name for name in known if name != "svm"]:
        with timed(took := {}, "benchmark_seconds"):
            ratios = known[name]()
        found[name] = ratios | took
        show(name, found[name])
    print()
    for name, ratios in found.items():
        show(name, ratios)


if __name__ == "__main__":
    main()
