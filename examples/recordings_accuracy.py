"""The default on raw windows: its accuracy, and what each family and the channel map earn.

    python examples/recordings_accuracy.py [--parts | --peers] [SET ...]

Each of the first four people or animals is in turn the target of all the others, with up to 400
shuffled windows each. The sets are `field/raw_*` in DKALIGN_DATA. `--parts` prints fits that lack a
family or a map. `--peers` prints the peers, and needs pyriemann and aeon.
"""

import argparse
import tempfile
import warnings
from collections import defaultdict
from functools import partial
from unittest.mock import patch

import field_data
import numpy as np
from real_data import Task, data_folder
from sklearn.linear_model import LogisticRegression

import dkalign
from dkalign import AlignedClassifier, AlignmentWarning
from dkalign.data.windows import fitting
from dkalign.data.windows.families import offered_families
from dkalign.selection import Auto

SETS = ("raw_sports", "raw_emg", "raw_ssvep", "raw_cows")
FAMILIES = ("covariances", "summaries", "spectra", "mean spectrum", "waveforms", "convolutions")
_WINDOWS, _TARGETS, _BATCH = 400, 4, 25
_COLUMN_MAPS = ("scaling", "shares and scaling")


def domains(data_set):
    """Each one's windows and labels, by its name."""
    found = {}
    for path in sorted((data_folder() / "field" / data_set).glob("*.npz")):
        with np.load(path) as file:
            rows = np.random.default_rng(0).permutation(len(file["y"]))[:_WINDOWS]
            found[path.stem] = file["X"][rows], file["y"][rows]
    return found


def tasks(data_set):
    parts = domains(data_set)
    for name in list(parts)[:_TARGETS]:
        windows, labels = zip(*(each for key, each in parts.items() if key != name), strict=True)
        names = np.repeat(np.arange(1, len(parts)), [len(each) for each in labels])
        yield Task(
            name, np.concatenate(windows), np.concatenate(labels), *parts[name], False, names
        )


def fitted(task, *without):
    model = AlignedClassifier(Auto(without=without))
    return model.fit(task.X, task.y, task.Xt, sample_domain=task.sample_domain)


def whole(task):
    """Also a model of the sources that meets the target later: at once, or in a stream."""
    model = AlignedClassifier().fit(task.X, task.y, sample_domain=task.sample_domain)
    batches = enumerate(np.split(task.Xt, range(_BATCH, len(task.Xt), _BATCH)))
    with tempfile.TemporaryDirectory() as folder:
        streamed = dkalign.stream(model, batches, folder, adapt=True)
    return {
        "The default": fitted(task).predict(task.Xt),
        "Sources only, no map for the target": model.predict(task.Xt, adapt=False),
        "Sources only, then `adapt`": model.adapt(task.Xt).predict(task.Xt, adapt=False),
        f"Sources only, then a stream of {_BATCH} at a time": streamed.predict(
            task.Xt, adapt=False
        ),
    }


def parts(task):
    """A family that the default did not take for a task costs nothing there."""
    model = fitted(task)
    found = {
        "Without the channel map": fitted(task, "channels"),
        "With no other map of the target": fitted(task, *_COLUMN_MAPS, "own shares"),
    }
    for name in FAMILIES:
        with patch.object(fitting, "offered_families", partial(_all_but, name)):
            is_taken = name in model.encoding_.summary()["families"]
            found[f"Without {name}"] = fitted(task) if is_taken else model
    return {"The default": model.predict(task.Xt)} | {
        name: each.predict(task.Xt) for name, each in found.items()
    }


def _all_but(name, tile, seed):
    return (each for each in offered_families(tile, seed) if each.name != name)


def peers(task):
    from aeon.classification.convolution_based import MiniRocketClassifier
    from pyriemann.estimation import Covariances
    from pyriemann.tangentspace import TangentSpace

    X, Xt = task.X.astype(float), task.Xt.astype(float)
    by_hand = Task(
        task.name,
        _summaries(X),
        task.y,
        _summaries(Xt),
        task.target_labels,
        False,
        task.sample_domain,
    )
    found = {f"Summaries, {name}": each for name, each in field_data.peers(by_hand).items()}
    ours, theirs = (Covariances("oas").transform(each) for each in (X, Xt))
    space, linear = TangentSpace().fit(ours), LogisticRegression(max_iter=300)
    rows = space.transform(ours)
    found["pyRiemann"] = linear.fit(rows, task.y).predict(space.transform(theirs))
    for own in (task.sample_domain == name for name in np.unique(task.sample_domain)):
        rows[own] = TangentSpace().fit_transform(ours[own])
    centred = TangentSpace().fit_transform(theirs)
    found["pyRiemann, re-centred"] = linear.fit(rows, task.y).predict(centred)
    return found | {"MiniRocket": MiniRocketClassifier(random_state=0).fit(X, task.y).predict(Xt)}


def _summaries(X):
    """Each channel's level, quartiles, spread, roughness and power in eight bands."""
    tapered = (X - X.mean(axis=2, keepdims=True)) * np.hanning(X.shape[2])
    bands = np.array_split(np.abs(np.fft.rfft(tapered))[:, :, 1:] ** 2, 8, axis=2)
    sizes = [X.std(axis=2), np.abs(np.diff(X)).mean(axis=2), *(e.mean(axis=2) for e in bands)]
    quartiles = np.quantile(X, [0, 0.25, 0.5, 0.75, 1], axis=2)
    return np.hstack([X.mean(axis=2), *quartiles, np.log(np.hstack(sizes) + 1e-6)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--parts", dest="rows", action="store_const", const=parts, default=whole)
    parser.add_argument("--peers", dest="rows", action="store_const", const=peers)
    arguments, table = parser.parse_args(), defaultdict(lambda: defaultdict(list))
    warnings.simplefilter("ignore", AlignmentWarning)
    for data_set in arguments.sets:
        for task in tasks(data_set):
            for name, predicted in arguments.rows(task).items():
                table[name][data_set].append(100 * np.mean(predicted == task.target_labels))
    print(f"| Accuracy | {' | '.join(arguments.sets)} | Mean |")
    print("|---|" + "--:|" * (len(arguments.sets) + 1))
    for name, row in table.items():
        means = [np.mean(each) for each in row.values()]
        print(f"| {name} | {' | '.join(f'{e:.1f}' for e in [*means, np.mean(means)])} |")


if __name__ == "__main__":
    main()
