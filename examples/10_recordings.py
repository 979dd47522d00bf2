"""Tell from raw EEG which flickering light a new person looks at, with no label of theirs.

The windows are rows x channels x time, in 16-bit integers. It needs the data in DKALIGN_DATA.
"""

import lab_data
import numpy as np

from dkalign import AlignedClassifier


def main():
    *known, new = lab_data.domains("raw_ssvep", "field").values()
    X, y = (np.concatenate([each[key] for each in known]) for key in "Xy")
    person = np.repeat(np.arange(len(known)), [len(each["y"]) for each in known])

    model = AlignedClassifier().fit(X, y, sample_domain=person)
    print(f"Windows of shape {X.shape} gave {', '.join(model.encoding_.summary()['families'])}.")
    print(f"With no map: {model.score(new['X'], new['y'], adapt=False):.1%}")
    print(f"With their own map: {model.adapt(new['X']).score(new['X'], new['y']):.1%}")
    print(model.verdict_["statement"])


if __name__ == "__main__":
    main()
