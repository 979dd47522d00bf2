"""Make fifty labels go far: fit, suggest, label, fit again and evaluate, on the command line.

Pumps fail from wear and heat. At the new site they run hotter, and vibration matters too, which
nothing at the old site could teach. `fill_in` stands for the person with the spreadsheet.
"""

import contextlib
import shlex
import tempfile

import numpy as np
import pandas as pd

from dkalign.cli.main import cli


def pumps(count, new_site):
    random = np.random.default_rng(int(new_site))
    wear, heat, vibration, noise = random.normal(size=(4, count))
    risk = wear + heat + 1.5 * new_site * vibration + 0.3 * noise
    table = {
        "id": [f"{number:05}" for number in range(count)],
        "hours": (9000 + 2500 * wear).round(),
        "temperature": (60 + 4 * new_site + 5 * heat).round(1),
        "vibration": (3 + 0.6 * vibration).round(2),
        "state": np.where(risk > 0, "worn", "sound"),
    }
    return pd.DataFrame(table)


def fill_in(path, truth):
    sheet = pd.read_csv(path, dtype=str)
    sheet["label"] = sheet["id"].map(truth.set_index("id")["state"])
    sheet.to_csv(path, index=False)


def dkalign(arguments):
    print(f"\n$ dkalign {arguments}", flush=True)
    cli([*shlex.split(arguments), "--quiet"], standalone_mode=False)  # As a shell would run it.


def main():
    new = pumps(1500, new_site=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pumps(600, new_site=False).to_csv("old.csv", index=False)
        new.drop(columns="state").to_csv("new.csv", index=False)

        dkalign("fit old.csv new.csv -o model.zarr")
        dkalign("suggest model.zarr new.csv -n 50 -o ask.csv")
        fill_in("ask.csv", new)
        dkalign("fit old.csv new.csv --labels ask.csv -o better.zarr")

        # Suggested rows are hard ones, and have been trained on. A fair score needs others.
        dkalign("suggest better.zarr new.csv --random -n 150 -o check.csv")
        fill_in("check.csv", new)
        dkalign("evaluate better.zarr new.csv --labels check.csv")


if __name__ == "__main__":
    main()
