"""Several labelled domains and a new one, each with the class shares that it came with.

Each set is `field/<set>/<domain>.npz` in the folder that `DKALIGN_DATA` names. docs/accuracy.md
credits the data.
"""

import lab_data
import numpy as np
from real_data import Task
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler, scale

TABLES = ("defects", "landcover", "microbiome", "wifi_floors")
REGRESSIONS = ("wifi_position", "air_pm25")
SETS = (*TABLES, *REGRESSIONS)
_ROWS = 600


def tasks(data_set):
    """Each of the first few domains in turn is the target of all the others. Also for a lab set."""
    is_field = data_set in SETS
    found, cut = (
        lab_data.domains(data_set, "field" if is_field else "lab"),
        _ROWS if is_field else None,
    )
    parts = {name: (each["X"][:cut].astype(float), each["y"][:cut]) for name, each in found.items()}
    for name in list(parts)[: 5 if is_field else 4]:
        rows, labels = zip(*(each for key, each in parts.items() if key != name), strict=True)
        names = np.repeat(np.arange(1, len(parts)), [len(each) for each in labels])
        source = np.concatenate(rows), np.concatenate(labels)
        yield Task(name, *source, *parts[name], data_set in REGRESSIONS, names)


def peers(task):
    """Predictions of a linear model and of trees, as the rows are and with each domain z-scored."""
    own, common = task.X.copy(), StandardScaler().fit(task.X)
    for name in np.unique(task.sample_domain):
        own[task.sample_domain == name] = scale(task.X[task.sample_domain == name])
    linear, trees = LogisticRegression(max_iter=300), ExtraTreesClassifier(200, random_state=0)
    if task.is_regression:
        linear = RidgeCV(np.logspace(-2, 4, 13))
        trees = HistGradientBoostingRegressor(random_state=0)
    return {
        "linear": linear.fit(common.transform(task.X), task.y).predict(common.transform(task.Xt)),
        "trees": trees.fit(task.X, task.y).predict(task.Xt),
        "z-scored, linear": linear.fit(own, task.y).predict(scale(task.Xt)),
        "z-scored, trees": trees.fit(own, task.y).predict(scale(task.Xt)),
    }
