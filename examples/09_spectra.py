"""Move a calibration for protein in corn to another spectrometer, without and with standards.

The new instrument gets only the samples that are richest in protein, so its mean spectrum differs
for two reasons. Ten samples that both instruments measured tell them apart. It needs the data in
DKALIGN_DATA.
"""

import contextlib
import shlex
import tempfile

import lab_data
import numpy as np
import pandas as pd

from dkalign.cli.main import cli


def spectra(instrument):
    """A sample's name, its protein, and a column for each wavelength; and which are for testing."""
    found = lab_data.domains("nir_corn")[instrument]
    about = pd.DataFrame({"sample": [f"S{at}" for at in range(80)], "protein": found["y"]})
    return about.join(pd.DataFrame(found["X"], columns=found["columns"])), found["test"]


def dkalign(arguments):
    print(f"\n$ dkalign {arguments}", flush=True)
    cli([*shlex.split(arguments), "--quiet"], standalone_mode=False)  # As a shell would run it.


def main():
    (old, test), (new, _) = spectra("m5"), spectra("mp5")
    standards, rich = new[~test][:10], new[test].nlargest(10, "protein")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        old[~test].to_csv("old.csv", index=False)
        rich.drop(columns="protein").to_csv("new.csv", index=False)
        pd.concat([standards, rich]).drop(columns="protein").to_csv("paired.csv", index=False)

        for name, target in {"alone": "new.csv --id", "paired": "paired.csv --pairs"}.items():
            dkalign(f"fit old.csv {target} sample --label protein --regression -o {name}.zarr")
            dkalign(f"predict {name}.zarr new.csv -o {name}.out.csv")
            errors = pd.read_csv(f"{name}.out.csv").prediction - rich.protein.to_numpy()
            print(f"RMSE, {name}: {np.sqrt(np.mean(errors**2)):.3f}")


if __name__ == "__main__":
    main()
