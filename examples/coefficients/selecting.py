"""The selector's models, from the recorded options."""

import numpy as np
import pandas as pd

from coefficients import terms
from coefficients.choosing import Choices


def view_choices(records):
    both = pd.concat([_classes(records), _outputs(records)], ignore_index=True)
    return {"view": Choices(both, terms.VIEW, 0)}


def frame_choices(records):
    """Refinements are judged in the frame that a selector which never saw the set would choose."""
    classes = _classes(records)
    frames = classes[classes.unrefined == 1].reset_index(drop=True)
    # Where self-training can work, a frame is worth what it leads to as well.
    best = classes.groupby(["task", "frame"]).worth.max()
    led_to = best.loc[[*zip(frames.task, frames.frame, strict=True)]].to_numpy()
    frames["worth"] = np.where(frames.clean > 0.5, (frames.worth + led_to) / 2, frames.worth)
    frame = Choices(frames, terms.FRAME, 0.4)
    chosen = (
        frames.assign(weight=frame.held_out()).sort_values("weight").groupby("task").frame.last()
    )
    refined = classes[classes.frame == classes.task.map(chosen)].reset_index(drop=True)
    return {
        "frame": frame,
        "frame of outputs": Choices(_outputs(records), terms.FRAME_OF_OUTPUTS, 0.4),
        "refinement": Choices(refined, terms.REFINEMENT, 0.1),
    }


def share_choices(records):
    return {"own shares": Choices(records.astype({"regression": bool}), terms.OWN_SHARES, 0.3)}


def _classes(records):
    return records[~records.regression].reset_index(drop=True)


def _outputs(records):
    """A regression's worth is the best option's error over its own."""
    records = records[records.regression].reset_index(drop=True)
    return records.assign(worth=records.worth / records.groupby("task").worth.transform("max"))
