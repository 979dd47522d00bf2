"""Reproduce the two papers and print our figures beside theirs, as Markdown.

DKALIGN_DATA=... python examples/papers            # everything; run it again to resume
DKALIGN_DATA=... python examples/papers 2 uci      # Table 2, and the second paper's Figure 2
python examples/papers --quick                     # a few tasks, small grids
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import sklearn

from papers import samanta, timing, toys, zhang
from papers.ledger import Ledger

PARTS = ["toys", "1", "2", "3", "4", "5", "6", "7", "8", "landmine", "uci"]


def main(argv: list[str] | None = None) -> None:
    options = _parse(argv)
    parts = options.parts or PARTS
    if not options.parts and "DKALIGN_DATA" not in os.environ:
        print("DKALIGN_DATA is not set, so only the toy figures are made.", file=sys.stderr)
        parts = ["toys"]
    # A quick run is a check of the code, so by default it must not find earlier results.
    with (
        tempfile.TemporaryDirectory() as temporary,
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        folder = options.output or Path(temporary if options.quick else "paper-results")
        ledger = Ledger(folder / "results")
        for part in parts:
            print(_report(part, ledger, folder, options), end="\n\n", flush=True)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="papers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="check that it runs; not for figures")
    effort.add_argument(
        "--whole-grid", action="store_true", help="every setting of the first paper's grid (hours)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, help="for pictures and results (default: paper-results)"
    )
    options = parser.parse_args(argv)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    return options


def _report(part: str, ledger: Ledger, folder: Path, options: argparse.Namespace) -> str:
    quick = options.quick
    match part:
        case "toys":
            return toys.report(folder)
        case "8":
            return timing.report(quick)
        case "landmine":
            return samanta.landmine_report(ledger, quick)
        case "uci":
            return samanta.uci_report(ledger, folder, quick)
    return zhang.report(part, ledger, quick, options.whole_grid)
