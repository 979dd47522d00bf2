"""The default method's constants. `examples/compare.py --rows constants` tries others."""

from dataclasses import dataclass

import numpy as np

Ramp = tuple[float, float]
"""A measure counts for nothing at the first figure, and in full at the second."""


@dataclass(frozen=True)
class Tuning:
    # Learners, candidates and steps to leave out, by name.
    without: tuple[str, ...] = ()

    # Sizes. With fewer target rows than `fewest_rows`, or than two a class, nothing is aligned.
    fit_rows: int = 4096
    adapt_rows: int = 1280
    labelled_rows: int = 2048
    relearning_rows: int = 100
    typical_margin: float = 0.6  # Labelled rows with less of the target's lie along the boundary.
    fewest_rows: int = 20
    directions: int = 160
    neighbours: int = 4

    # A table's learners: the pull to equal weights, the price of dissent on the target, and the
    # share that goes to linear models where the whole target is outside the source.
    evenness: float = 0.5
    dissent: float = 0.3
    linear_outside: float = 0.25
    # All of it does, if the linear model's error is this near the best and the target this far out.
    linear_suffices: Ramp = (1.1, 1.02)
    beyond: Ramp = (0.05, 0.35)

    # Evidence. "Outside" is the share of target rows that are far from every source row.
    outside_before: Ramp = (0.35, 0.55)
    outside_after: Ramp = (0.45, 0.2)
    # In deviations. A regression's outputs follow a real move, so erasing one costs more.
    class_move: float = 1.0
    output_move: float = 3.0
    columns_moved: Ramp = (0.5, 0.7)
    extrapolation: Ramp = (0.2, 0.4)
    margin_kept: Ramp = (0.97, 0.82)
    disagreement_growth: Ramp = (2.0, 4.0)
    table_trust: Ramp = (0.65, 0.85)
    shares_explain: Ramp = (0.75, 0.95)
    one_class: Ramp = (0.6, 0.75)
    predicted_alike: Ramp = (0.55, 0.7)
    narrowed: Ramp = (0.0, 0.15)
    within_class: Ramp = (0.1, 0.3)
    far: Ramp = (0.85, 1.0)

    # In units of agreement between neighbours, in which `temperature` multiplies a weight by e.
    temperature: float = 0.02
    home_start: float = 0.05
    table_start: float = 0.1
    shares_start: float = 0.2
    displaced_start: float = 0.2
    continuity_start: float = 0.15
    kernel_map_handicap: float = 0.4
    one_class_merit: float = 0.88

    # Target labels: the cost in log-likelihood of moving all weight to another candidate,
    # under a large shift or with many labels.
    weight_inertia: float = 12.0
    many_labels: Ramp = (50, 400)
    # The correction's prior deviation, without a shift; the shift at which it grows by one; and
    # the cost in log-likelihood of tripling it.
    least_prior: float = 0.05
    prior_shift: Ramp = (0.12, 0.45)
    widening_price: float = 6.0

    # Self-training.
    rounds: int = 8
    student_penalty: float = 0.2
    balance: float = 0.7
    max_strength: float = 0.9
    shares_change: Ramp = (0.2, 0.35)
    noisy_shortfall: Ramp = (0.0, 0.12)

    # Wide sparse rows. The linear model's share in an aligned candidate if neighbours tell nothing,
    # the trust from which neighbours teach at all, and self-training on all columns.
    linear_share: float = 0.5
    word_trust: Ramp = (0.4, 0.6)
    word_rounds: int = 6
    word_penalty: float = 0.5
    word_memory: float = 0.3
    word_softness: float = 0.5
    label_noise: float = 0.2  # Of a given label, where that of the model's own is 1.

    # The estimate. Doubts are in units of the deviation of one row's being right or wrong.
    recovery: float = 0.8
    least_doubt: float = 0.1
    shares_doubt: float = 0.25
    dissent_doubt: float = 0.4
    # An error's range is a factor: the least, and its growth with the share of rows outside.
    least_factor: float = 1.15
    outside_factor: float = 1.5
    # The widest ranges that count as high and as medium sureness: of accuracy, and of an error.
    sure_width: tuple[float, float] = (0.13, 0.23)
    sure_factor: tuple[float, float] = (1.4, 1.8)

    # Streams: the share of rows outside the fit's target, or of a batch outside the known rows.
    drifted: Ramp = (0.1, 0.25)
    gradual: float = 0.3
    drift_dissent: Ramp = (0.05, 0.15)


def ramp(value: float, ends: Ramp) -> float:
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))
