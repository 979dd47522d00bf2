"""Learn seven gestures from seven people's armband, then read those of a new person.

No two arms give the same signals, so each person gets a map of their own. The new person labels
nothing. The data is in the folder that `DKALIGN_DATA` names; docs/accuracy.md credits it.
"""

import contextlib
import shlex
import tempfile

import pandas as pd
from lab_data import table

from dkalign.cli.main import cli


def dkalign(arguments):
    print(f"\n$ dkalign {arguments}", flush=True)
    cli([*shlex.split(arguments), "--quiet"], standalone_mode=False)  # As a shell would run it.


def main():
    everyone = table("emg_myo", by="person", label="gesture")
    known, new = (everyone[(everyone.person == "person8") == is_new] for is_new in (False, True))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        labels = known.gesture.where(known.person != "person7")
        known.assign(gesture=labels).to_csv("seven.csv", index=False)
        new.drop(columns="gesture").to_csv("new.csv", index=False)

        # One file is enough: its rows without a label, the seventh person's, are the target.
        dkalign("fit seven.csv --label gesture --by person -o model.zarr")

        # A newcomer needs only their own rows: no labels, and none of the others' data.
        dkalign("predict model.zarr new.csv --no-adapt -o borrowed.csv")
        dkalign("predict model.zarr new.csv -o own.csv")
        print()
        for name, whose in {"borrowed": "someone else's map", "own": "their own map"}.items():
            right = pd.read_csv(f"{name}.csv").prediction == new.gesture.to_numpy()
            print(f"The new person, with {whose}: {right.mean():.1%}")


if __name__ == "__main__":
    main()
