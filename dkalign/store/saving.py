"""Save and load fitted estimators.

A model is a Zarr group whose attributes name one generation, a subgroup that holds everything.
Replacing a model adds a generation and then rewrites the attributes, which is a single atomic
write on disks and on object stores alike. See docs/model-format.md.
"""

from __future__ import annotations

import hashlib
import json
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dkalign
from dkalign.blocks.scratch import abandoned, stamp
from dkalign.errors import InputError, reaching
from dkalign.linalg.arrays import Array
from dkalign.storage.atomic import atomic_output, check_output, discard, flush, write_file
from dkalign.storage.locations import Location, absolute, entries, filesystem, is_url
from dkalign.store.bundles import read_bundle, write_bundle
from dkalign.store.codec import UnstorableError
from dkalign.store.estimator_codec import (
    FORMAT_VERSION,
    ModelDecoder,
    ModelEncoder,
    description,
)

_FITTED = ("state_", "encoding_", "panel_", "_output", "_columns")
_GENERATION = "generation-"


def save(estimator: Any, path: Location, *, overwrite: bool = False) -> None:
    """Write a fitted estimator to a path or fsspec URL, whole or not at all."""
    from dkalign.diagnostics.changes import changes_of
    from dkalign.pipeline.privacy import require_consent, without_rows

    if getattr(estimator, "state_", None) is None:
        raise InputError(f"This {type(estimator).__name__} is not fitted. Call fit before save.")
    encoder = ModelEncoder()
    fitted = {name: getattr(estimator, name) for name in _FITTED if hasattr(estimator, name)}
    require_consent(estimator.state_)
    fitted["_columns"] = estimator.state_.id, changes_of(estimator)
    fitted["state_"] = without_rows(estimator.state_)
    if hasattr(estimator, "probed"):
        fitted["probed"] = estimator.probed()
    try:
        document = encoder.document([estimator, fitted])
    except UnstorableError as error:
        raise UnstorableError(
            f"This model cannot be saved without pickle: {error} Use joblib.dump(model, path) "
            "instead, and load only such files as you trust."
        ) from None

    contents = (description(estimator), document, encoder.arrays)
    if check_output(path, "model", overwrite=overwrite):
        with reaching(path):
            _add_generation(absolute(path), *contents)
    else:
        with atomic_output(path, "model", overwrite=overwrite) as staged, reaching(path):
            _add_generation(staged, *contents)


def load(path: Location, *, kernel: Callable[..., Any] | None = None, model: Any = None) -> Any:
    """Read a saved estimator from a path or fsspec URL. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        What `save` or `dkalign fit` wrote.
    kernel : callable, optional
        The kernel of a model that was fitted with a callable, which a file cannot hold.
    model : fitted estimator or "module:name", optional
        The model that `wrap` was given, or where to import it from. Another one is refused.

    Returns
    -------
    The estimator as it was saved, ready to `predict`, `transform` or `adapt`.

    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> AlignedClassifier().fit(X, X[:, 0] > 0, Xt).save("model.zarr")
    >>> load("model.zarr").predict([[2.0, 0, 0], [-2.0, 0, 0]])
    array([ True, False])
    """
    estimator = _load(path, kernel, model, stand_ins=False)
    output = getattr(estimator, "_output", None)
    return estimator if output is None else estimator.set_output(transform=output)


def load_stand_in(path: Location, *, model: Any = None) -> Any:
    """As `load`, for a command. It is the estimator itself only if that has no stand-in."""
    return _load(path, None, model, stand_ins=True)


def _load(path: Location, kernel: Any, model: Any, stand_ins: bool) -> Any:
    model = _imported(model) if isinstance(model, str) else model
    while True:
        generation = _current_generation(path)
        try:
            return _read_generation(path, generation, kernel, model, stand_ins)
        except InputError:
            if _current_generation(path) == generation:
                raise  # Otherwise the model was replaced while we were reading it.


def fingerprint(path: Location) -> str:
    """A digest of what a model stores, which is the same for a copy or for a repeated save."""
    generation = _current_generation(path)
    with _reading(path):
        document, arrays = read_bundle(f"{absolute(path)}/{generation}")
    digest = hashlib.sha256(json.dumps(document).encode())
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()


def _add_generation(
    folder: str, described: dict[str, Any], document: dict[str, Any], arrays: list[Array]
) -> None:
    generation = _GENERATION + stamp()
    versions = {"format_version": FORMAT_VERSION, "dkalign_version": dkalign.__version__}
    attributes = {**versions, **described, "generation": generation}
    root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    obsolete = {generation, *abandoned(entries(folder), _GENERATION)}
    try:
        write_bundle(f"{folder}/{generation}", document, arrays)
        if not is_url(folder):
            flush(f"{folder}/{generation}")
        with suppress(InputError):
            obsolete.add(_current_generation(folder))
        write_file(f"{folder}/zarr.json", json.dumps(root, indent=2).encode(), overwrite=True)
    finally:
        # However far we came, the generation that is now in force stays.
        with suppress(InputError):
            for name in obsolete - {_current_generation(folder)}:
                discard(f"{folder}/{name}")


def _current_generation(location: Location) -> str:
    attributes = _attributes(location)
    version, generation = attributes["format_version"], attributes.get("generation")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{location} has format version {version}, which is newer than this dkalign "
            f"({dkalign.__version__}) can read. Upgrade dkalign."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise _damaged(location, f"there is no format version {version!r}")
    if not re.fullmatch(rf"{_GENERATION}[\w-]+", str(generation)):
        raise _damaged(location, "zarr.json names no generation")
    return str(generation)


def _attributes(location: Location) -> dict[str, Any]:
    system, path = filesystem(location)
    with reaching(location):
        try:
            attributes = dict(json.loads(system.cat_file(f"{path}/zarr.json"))["attributes"])
        except (FileNotFoundError, NotADirectoryError):
            if not system.exists(path):
                raise InputError(f"There is no model at {location}. Check the path.") from None
            attributes = {}
        except (ValueError, LookupError, TypeError) as error:
            raise _damaged(location, "zarr.json cannot be parsed") from error
    if "format_version" not in attributes or "dkalign_version" not in attributes:
        raise InputError(
            f"{location} is not a dkalign model. Give the folder that `dkalign fit` or "
            "`model.save` wrote."
        )
    return attributes


def _read_generation(
    location: Location, generation: str, kernel: Any, model: Any, stand_ins: bool
) -> Any:
    with _reading(location):
        document, arrays = read_bundle(f"{absolute(location)}/{generation}")
        decoder = ModelDecoder(arrays, kernel, model, stand_ins)
        estimator, fitted = decoder.document(document)
    if kernel is not None and "callable" not in decoder.used:
        raise InputError(f"{location} was not fitted with a callable kernel. Leave out kernel=.")
    if model is not None and "wrapped" not in decoder.used:
        raise InputError(f"{location} wraps no model. Load it without one.")
    for name in _FITTED:
        if name in fitted:
            setattr(estimator, name, fitted[name])
    if model is not None:
        with _reading(location):
            estimator.check_wrapped(fitted["probed"])
    return estimator


def _imported(name: str) -> Any:
    """From the working folder too, which a console script does not search."""
    sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the wrapped model {name!r}: {error}. Give MODULE:NAME, such as "
            "churn:model for the variable `model` in churn.py."
        ) from error
    finally:
        sys.path.pop()


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    with reaching(location):
        try:
            yield
        except InputError as error:
            raise InputError(f"Cannot load {location}: {error}") from error
        except (ValueError, LookupError, TypeError, ArithmeticError, MemoryError) as error:
            raise _damaged(location, str(error)) from error


def _damaged(location: Location, reason: str) -> InputError:
    return InputError(
        f"The model at {location} is damaged: {reason}. Restore it from a copy, or fit it again."
    )
