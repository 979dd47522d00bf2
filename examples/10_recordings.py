"""Tell from raw EEG which flickering light a new person looks at, with no label of theirs.

The windows are rows x channels x time, in 16-bit integers. It needs the data in DKALIGN_DATA.
"""

import numpy as np
from recordings_accuracy import domains

from dkalign import AlignedClassifier


def main():
    *known, (Xt, yt) = domains("raw_ssvep").values()
    X, y = map(np.concatenate, zip(*known, strict=True))
    person = np.repeat(np.arange(len(known)), [len(labels) for _, labels in known])

    model = AlignedClassifier().fit(X, y, sample_domain=person)
    print(f"Windows of shape {X.shape} gave {', '.join(model.encoding_.summary()['families'])}.")
    print(f"With no map: {model.score(Xt, yt, adapt=False):.1%}")
    print(f"With their own map: {model.adapt(Xt).score(Xt, yt):.1%}")
    print(model.verdict_["statement"])


if __name__ == "__main__":
    main()
