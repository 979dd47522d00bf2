"""The scores of all left-out domains: as JSON values, as a table and as a plot."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from dkalign.diagnostics.scoring.intervals import LEVEL
from dkalign.diagnostics.scoring.table import aligned, short_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 30
_TITLES = {
    "unadapted": "Unadapted",
    "gain": "Gain",
    "error": "Error",
    "unadapted_error": "Unadapted error",
}


class CrossValidation(dict[str, Any]):
    """What `dkalign crossval --json` prints. A figure that is undefined is None."""

    @classmethod
    def of(cls, metric: str, domains: list[dict[str, Any]], warnings: list[str]) -> CrossValidation:
        """The `domains` have NaN, or nothing, for a figure that is undefined."""
        errors = ("error", "unadapted_error") if metric == "r2" else ()
        keys = ("score", "unadapted", *errors)
        figures = {key: np.array([each.get(key) for each in domains], float) for key in keys}
        figures["gain"] = gains = figures["score"] - figures["unadapted"]
        for at, domain in enumerate(domains):
            domain |= {key: _mean(values[[at]]) for key, values in figures.items()}
        mean: dict[str, Any] = {key: _mean(values) for key, values in figures.items()}
        mean["gain_interval"] = _interval(gains[np.isfinite(gains)], np.inf if errors else 1.0)
        folds = max(each["fold"] for each in domains)
        return cls(
            metric=metric, folds=folds, level=LEVEL, domains=domains, mean=mean, warnings=warnings
        )

    def __repr__(self) -> str:
        return "\n".join([self.heading, "", *aligned(list(self.table), ">"), "", self.conclusion])

    def plot(self) -> Figure:
        """Each domain's score beside the unadapted model's, as a matplotlib figure."""
        from dkalign.report import figures

        figure: Figure = figures.new_figure(managed=True)
        figures.left_out(figure, self)
        return figure

    @property
    def shown(self) -> list[dict[str, Any]]:
        """All of the domains; or, of very many, some from the worst score to the best."""
        domains: list[dict[str, Any]] = self["domains"]
        if len(domains) <= _MOST_SHOWN:
            return domains
        ranked = sorted(domains, key=lambda each: (each["score"] is None, each["score"] or 0))
        return [ranked[at] for at in np.linspace(0, len(ranked) - 1, _MOST_SHOWN).astype(int)]

    @property
    def heading(self) -> str:
        count, folds = len(self["domains"]), self["folds"]
        how = "in turn" if folds == count else f"in one of {folds:,} groups"
        text = f"Each of {count:,} domains was left out {how}, as an unlabelled target."
        if count > _MOST_SHOWN:
            text += f" Here are {_MOST_SHOWN}, from the worst to the best; the JSON has them all."
        return text

    @property
    def table(self) -> Iterator[list[str]]:
        """The titles, the domains that are shown, and the mean of all."""
        score = "Accuracy, %" if self["metric"] == "accuracy" else "R²"
        titles = {"score": score} | {k: v for k, v in _TITLES.items() if k in self["mean"]}
        chosen = any(each["chosen"] for each in self["domains"])
        yield ["Domain", "Rows", *titles.values(), *["Chosen"] * chosen]
        for each in self.shown:
            cells = (self._number(key, each[key]) for key in titles)
            rows = f"{each['labelled_rows']:,}"
            yield [short_name(each["name"]), rows, *cells, *[each["chosen"]] * chosen]
        yield [
            "Mean",
            "",
            *(self._number(key, self["mean"][key]) for key in titles),
            *[""] * chosen,
        ]

    @property
    def conclusion(self) -> str:
        mean = self["mean"]
        if mean["score"] is None:
            return "The labels do not vary within any domain, so none has an R². See the errors."
        if mean["gain"] is None:
            return "There is no unadapted model of objects to compare with."
        unit = " points" if self["metric"] == "accuracy" else " in R²"
        text = f"Adapting gains {self._number('gain', mean['gain'])}{unit} on average"
        if mean["gain_interval"] is None:
            return f"{text}. The gains do not differ between domains, so there is no interval."
        low, high = (self._number("gain", end) for end in mean["gain_interval"])
        return f"{text} ({LEVEL:.0%} interval, with domains as the samples: {low} to {high})."

    def _number(self, key: str, value: float | None) -> str:
        if value is None:
            return "-"
        if key.endswith("error"):
            return f"{float(f'{value:.3g}'):,.12g}"
        sign = "+" * (key == "gain")
        return (
            f"{100 * value:{sign}z.1f}" if self["metric"] == "accuracy" else f"{value:{sign}z.3f}"
        )


def _mean(values: Any) -> float | None:
    return float(known.mean()) if len(known := values[np.isfinite(values)]) else None


def _interval(gains: Any, most: float) -> list[float] | None:
    """Student's, for the mean. Gains that show no spread give none."""
    if len(gains) < 2 or gains.min() == gains.max():
        return None
    reach = stdtrit(len(gains) - 1, (1 + LEVEL) / 2) * gains.std(ddof=1) / np.sqrt(len(gains))
    return np.clip([gains.mean() - reach, gains.mean() + reach], -most, most).tolist()
