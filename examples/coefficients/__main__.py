"""Fit the default's coefficients on the shared sets, and write them into the package.

    cd examples && DKALIGN_DATA=... python -m coefficients FOLDER [--ablation]

FOLDER keeps what was recorded, so that a change of terms costs only a refit. After a change to a
candidate or a signal, delete the records of that step and the later ones. It also gets `<set>.toml`
for each set, from fits that never saw the set: all reported figures use those.
"""

import argparse
import tomllib
from pathlib import Path

from coefficients.steps import STEPS, records
from coefficients.tasks import SETS
from dkalign.selection import selector

PACKAGE_FILE = Path(selector.__file__).with_name("coefficients.toml")


def write(path, models):
    """These `models` replace those of the same names."""
    known = tomllib.loads((path if path.exists() else PACKAGE_FILE).read_text()) | models
    lines = ["# Written by examples/coefficients. Do not edit."]
    for name, coefficients in known.items():
        lines += ["", f'["{name}"]', *(f'"{k}" = {v:.4g}' for k, v in coefficients.items())]
    path.write_text("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--ablation", action="store_true", help="print what each term is worth")
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    for step in args.steps:
        models = STEPS[step][1](records(args.folder, step, args.processes))
        for name in (*SETS, None):
            path = args.folder / f"{name}.toml" if name else PACKAGE_FILE
            write(path, {key: model.fitted(name) for key, model in models.items()})
        for key, model in models.items() if args.ablation else ():
            print(f"\n{key}\n{model.ablation().round(2).to_string()}")


if __name__ == "__main__":
    main()
