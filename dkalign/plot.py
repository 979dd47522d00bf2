"""The plots of `dkalign report`, as matplotlib figures. They need the extra `plot`.

`model` is any fitted estimator. The plots use a sample of the source `X` and the target `Xt` if
these are given. Otherwise they use the model's own samples, which in a saved model are made up.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dkalign.report import figures
from dkalign.report.findings import Findings
from dkalign.report.writing import stream_entries, write_report
from dkalign.storage.locations import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["distance", "domains", "drift", "predictions", "report", "spectra"]


def domains(model: Any, *, X: Any = None, Xt: Any = None) -> Figure:
    """Both domains along their two leading principal axes, before and after alignment."""
    return _drawn(figures.domains, Findings(model, X, Xt))


def distance(model: Any, *, X: Any = None, Xt: Any = None) -> Figure:
    """The Bures-Wasserstein distance between the domains, before and after alignment."""
    return _drawn(figures.distance, Findings(model, X, Xt))


def spectra(model: Any, *, X: Any = None, Xt: Any = None) -> Figure:
    """Each domain's covariance eigenvalues before and after alignment, and as the method found."""
    return _drawn(figures.spectra, Findings(model, X, Xt))


def predictions(model: Any, *, X: Any = None, Xt: Any = None) -> Figure:
    """The source's class shares or outputs, beside those predicted for the target."""
    return _drawn(figures.predictions, Findings(model, X, Xt))


def drift(folder: Location) -> Figure:
    """The drift of each batch in the output folder of `dkalign stream`."""
    return _drawn(figures.drift, stream_entries(folder))


def report(
    model: Any, path: Location, *, X: Any = None, Xt: Any = None, overwrite: bool = False
) -> None:
    """Write every plot to one HTML file. `model` may also be a saved model or a stream's folder."""
    write_report(model, path, X, Xt, overwrite)


def _drawn(draw: Callable[[Any, Any], None], data: Any) -> Figure:
    figure: Figure = figures.new_figure(managed=True)
    try:
        draw(figure, data)
    except BaseException:
        from matplotlib import pyplot

        pyplot.close(figure)
        raise
    return figure
