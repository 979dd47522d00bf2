"""Store a stream's state as pieces that never change, so that a step writes only what is new."""

from __future__ import annotations

import copy
import io
import json
import zipfile
from typing import Any

import numpy as np

from dkalign.io.models.estimator_codec import ModelDecoder, ModelEncoder, digest
from dkalign.io.storage.locations import entries
from dkalign.jobs.stream.checkpoint import objects
from dkalign.jobs.stream.state import Backlog, Gathered, StreamState, Unjoined
from dkalign.jobs.trust.scoring.tally import Tally
from dkalign.linalg.arrays import Array
from dkalign.threads import for_each

Manifest = dict[str, Any]

_BACKLOGS = {"unlabelled": Gathered, "labelled": Gathered, "unjoined": Unjoined}
_SHARED_BYTES = 2**15  # A model's larger arrays are pieces of their own, named by their contents.


class Pieces:
    """A manifest names the pieces of one state. Any others are left over, and can be deleted."""

    def __init__(self, folder: str, frozen: Any) -> None:
        self._folder, self._frozen = folder, frozen
        self.state, self.manifest = StreamState(frozen), Manifest(model=None, arrays=[])
        self.manifest = self.write(self.state, step=0)

    def read(self, manifest: Manifest) -> None:
        """Take up a stored state."""
        model = self._frozen
        if manifest["model"]:
            model = copy.copy(model)
            model.state_ = self._read_value(manifest["model"])
        backlogs: dict[str, Any] = {}
        for name, kind in _BACKLOGS.items():
            numbers = range(*manifest[name])
            values = for_each(self._read_value, (f"{name}-{number}" for number in numbers))
            backlogs[name] = Backlog(numbers.start, tuple(kind(**each) for each in values))
        tally = manifest["tally"] and Tally.from_document(manifest["tally"])
        self.state = StreamState(model, manifest["adapted_rows"], **backlogs, tally=tally)
        self.manifest = manifest

    def write(self, state: StreamState, step: int) -> Manifest:
        """Write what `state` has and the current one lacks. Storing the manifest commits it."""
        manifest = {**self.manifest, "tally": state.tally and state.tally.document()}
        manifest["adapted_rows"] = state.adapted_rows
        if state.model is not self.state.model:
            manifest["model"] = f"model-{step}"
            manifest["arrays"] = self._write_value(manifest["model"], state.model.state_, True)
        for name in _BACKLOGS:
            backlog = getattr(state, name)
            for number in backlog.added_since(getattr(self.state, name)):
                self._write_value(f"{name}-{number}", backlog[number]._asdict(), False)
            manifest[name] = [backlog.numbers.start, backlog.numbers.stop]
        return manifest

    def advance(self, state: StreamState, manifest: Manifest) -> list[str]:
        """Make a written state the current one, and return the pieces that it has outdated."""
        outdated = list(_model_pieces(self.manifest) - _model_pieces(manifest))
        for name in _BACKLOGS:
            dropped = getattr(state, name).dropped_since(getattr(self.state, name))
            outdated += [f"{name}-{number}" for number in dropped]
        self.state, self.manifest = state, manifest
        return outdated

    def delete(self, names: list[str]) -> None:
        for_each(objects.delete, map(self._location, names))

    def delete_leftovers(self) -> None:
        kept = _model_pieces(self.manifest)
        kept |= {f"{name}-{number}" for name in _BACKLOGS for number in range(*self.manifest[name])}
        leftovers = set(entries(self._folder)) - {f"{name}.npz" for name in kept}
        for_each(objects.delete, (f"{self._folder}/{name}" for name in leftovers))

    def _write_value(self, name: str, value: Any, share: bool) -> list[str]:
        encoder = ModelEncoder()
        document = encoder.document(value)
        places, members, stored = [], {}, set(self.manifest["arrays"])
        for number, array in enumerate(encoder.arrays):
            if share and array.nbytes >= _SHARED_BYTES:
                places.append(f"array-{digest([array])[:32]}")
                if places[-1] not in stored:
                    self._write_piece(places[-1], {"array": array})
            else:
                places.append(str(number))
                members[places[-1]] = array
        text = json.dumps({**document, "arrays": places}, allow_nan=False)
        self._write_piece(name, {**members, "document": np.frombuffer(text.encode(), np.uint8)})
        return sorted(set(places) - set(members))

    def _read_value(self, name: str) -> Any:
        members = self._read_piece(name)
        document = json.loads(members["document"].tobytes())
        arrays = [
            members[place] if place in members else self._read_piece(place)["array"]
            for place in document["arrays"]
        ]
        kernel = getattr(self._frozen.aligner, "kernel", None)  # It may be a callable.
        return ModelDecoder(arrays, kernel).document(document)

    def _write_piece(self, name: str, members: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **members)
        objects.write(self._location(name), buffer.getvalue())

    def _read_piece(self, name: str) -> dict[str, Array]:
        location = self._location(name)
        if (contents := objects.read(location)) is None:
            raise objects.damaged(location, "missing")
        try:
            return dict(np.load(io.BytesIO(contents), allow_pickle=False))
        except (ValueError, EOFError, OSError, NotImplementedError, zipfile.BadZipFile) as error:
            raise objects.damaged(location) from error

    def _location(self, name: str) -> str:
        return f"{self._folder}/{name}.npz"


def _model_pieces(manifest: Manifest) -> set[str]:
    return {manifest["model"], *manifest["arrays"]} - {None}
