"""Learn from coloured shapes, and name pencil sketches of them: folders in, predictions out.

    pip install '.[encoders]'
    python examples/encoders/pictures.py

With folders of your own, the two commands at the end of `main` are all that it takes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

CORNERS = {"triangle": 3, "square": 4, "circle": 60}


def draw(folder, count, sketched):
    """One sub-folder a class. The target's only serve to score the predictions."""
    random = np.random.default_rng(sketched)
    for shape, corners in CORNERS.items():
        (folder / shape).mkdir(parents=True)
        for index in range(count):
            paper, paint = (tuple(random.integers(low, low + 100, 3)) for low in (155, 0))
            picture = Image.new("RGB", (160, 160), "white" if sketched else paper)
            style = {"outline": "grey", "width": 2} if sketched else {"fill": paint}
            circle = (*random.uniform(70, 90, 2), random.uniform(35, 60))
            ImageDraw.Draw(picture).regular_polygon(circle, corners, random.uniform(0, 90), **style)
            picture.save(folder / shape / f"{index}.{'png' if sketched else 'jpg'}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        draw(folder / "painted", 10, sketched=False)
        draw(folder / "sketches", 10, sketched=True)
        for command in (
            "dkalign fit painted sketches --encoder facebook/dinov2-small -o model.zarr",
            "dkalign predict model.zarr sketches -o predictions.csv",
        ):
            subprocess.run([sys.executable, "-m", *command.split()], cwd=folder, check=True)
        found = pd.read_csv(folder / "predictions.csv")
    print(found.head(3))
    print(f"accuracy: {np.mean(found.prediction == found.id.str.split('/').str[0]):.0%}")


if __name__ == "__main__":
    main()
