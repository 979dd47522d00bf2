"""Store a stream's state as pieces that never change, so that a step writes only what is new."""

from __future__ import annotations

import copy
import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from dkalign.diagnostics.scoring.tally import Tally
from dkalign.linalg.arrays import Array
from dkalign.storage.locations import entries
from dkalign.store.codec import Node
from dkalign.store.estimator_codec import ModelDecoder, ModelEncoder, digest
from dkalign.streaming.checkpoint import objects
from dkalign.streaming.state import Backlog, Gathered, StreamState, Unjoined
from dkalign.threads import for_each

Manifest = dict[str, Any]

_BACKLOGS = {"unlabelled": Gathered, "labelled": Gathered, "unjoined": Unjoined}
_SHARED_BYTES = 2**15  # A model's larger arrays are pieces of their own, named by their contents.
# Each of these records is stored once, in a piece of its kind, so a step costs no more for there
# being many domains. Rows soon change again, and would keep a piece of decisions large.
_LASTING = {"source-model": "fits", "domain-fit": "fits", "footprint": "fits"}
_LASTING |= {"sample": "rows", "summary": "rows"}

Place = tuple[str, int]


class _Referring(ModelEncoder):
    """Names the place of each lasting record. Those without one go into the `new` pieces."""

    def __init__(self, places: Mapping[Any, Place], step: str) -> None:
        super().__init__()
        self._known, self._step = places, step
        self.places, self.new = dict[Any, Place](), dict[str, list[Any]]()

    def node(self, value: Any, name: str) -> Node:
        if (kind := _LASTING.get(getattr(value, "record_tag", ""))) is None:
            return super().node(value, name)
        if (place := self.places.get(value) or self._known.get(value)) is None:
            piece = self.new.setdefault(f"{kind}-{self._step}", [])
            place = f"{kind}-{self._step}", len(piece)
            piece.append(value)
        self.places[value] = place
        return {"piece": place}


class _Resolving(ModelDecoder):
    def __init__(self, arrays: Sequence[Array], given: Any, read: Callable[[str], Any]) -> None:
        super().__init__(arrays, *given)
        self._read, self.places = cache(read), dict[Any, Place]()

    def other(self, node: Node) -> Any:
        if "piece" not in node:
            return super().other(node)
        name, number = node["piece"]
        self.places[value := self._read(name)[number]] = name, number
        return value


class Pieces:
    """A manifest names the pieces of one state. Any others are left over, and can be deleted."""

    def __init__(self, folder: str, frozen: Any) -> None:
        self._folder, self._frozen = folder, frozen
        self._places = self._written_places = dict[Any, Place]()
        self.state, self.manifest = StreamState(frozen), Manifest(model=None, arrays=[])
        self.manifest = self.write(self.state, step=0)

    def read(self, manifest: Manifest) -> None:
        """Take up a stored state."""
        model = self._frozen
        if manifest["model"]:
            model = copy.copy(model)
            document, arrays = self._read_document(manifest["model"])
            decoder = _Resolving(arrays, self._given, self._read_value)
            model.state_ = decoder.document(document)
            self._places = decoder.places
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
        self._written_places = self._places
        if state.model is not self.state.model:
            manifest["model"] = f"model-{step}"
            manifest["arrays"] = self._write_model(str(step), state.model.state_)
        for name in _BACKLOGS:
            backlog = getattr(state, name)
            for number in backlog.added_since(getattr(self.state, name)):
                self._write_value(f"{name}-{number}", backlog[number]._asdict())
            manifest[name] = [backlog.numbers.start, backlog.numbers.stop]
        return manifest

    def advance(self, state: StreamState, manifest: Manifest) -> list[str]:
        """Make a written state the current one, and return the pieces that it has outdated."""
        outdated = list(_model_pieces(self.manifest) - _model_pieces(manifest))
        for name in _BACKLOGS:
            dropped = getattr(state, name).dropped_since(getattr(self.state, name))
            outdated += [f"{name}-{number}" for number in dropped]
        self.state, self.manifest, self._places = state, manifest, self._written_places
        return outdated

    def delete(self, names: list[str]) -> None:
        for_each(objects.delete, map(self._location, names))

    def delete_leftovers(self) -> None:
        kept = _model_pieces(self.manifest)
        kept |= {f"{name}-{number}" for name in _BACKLOGS for number in range(*self.manifest[name])}
        leftovers = set(entries(self._folder)) - {f"{name}.npz" for name in kept}
        for_each(objects.delete, (f"{self._folder}/{name}" for name in leftovers))

    def _write_model(self, step: str, model: Any) -> list[str]:
        """Returns the other pieces that it needs."""
        encoder = _Referring(self._places, step)
        document, shared = encoder.document(model), dict[int, str]()
        for name, records in encoder.new.items():
            self._write_value(name, records)
        for number, array in enumerate(encoder.arrays):
            if array.nbytes >= _SHARED_BYTES:
                shared[number] = f"array-{digest([array])[:32]}"
                if shared[number] not in self.manifest["arrays"]:
                    self._write_piece(shared[number], {"array": array})
        self._write_document(f"model-{step}", document, encoder.arrays, shared)
        self._written_places = encoder.places
        return sorted({*shared.values(), *(name for name, _ in encoder.places.values())})

    def _write_value(self, name: str, value: Any) -> None:
        encoder = ModelEncoder()
        self._write_document(name, encoder.document(value), encoder.arrays, {})

    def _write_document(
        self, name: str, document: dict[str, Any], arrays: list[Array], shared: dict[int, str]
    ) -> None:
        places = [shared.get(number, str(number)) for number in range(len(arrays))]
        members = {str(number): each for number, each in enumerate(arrays) if number not in shared}
        text = json.dumps({**document, "arrays": places}, allow_nan=False)
        self._write_piece(name, {**members, "document": np.frombuffer(text.encode(), np.uint8)})

    def _read_value(self, name: str) -> Any:
        document, arrays = self._read_document(name)
        return ModelDecoder(arrays, *self._given).document(document)

    def _read_document(self, name: str) -> tuple[dict[str, Any], list[Array]]:
        members = self._read_piece(name)
        document = json.loads(members["document"].tobytes())
        return document, [
            members[place] if place in members else self._read_piece(place)["array"]
            for place in document["arrays"]
        ]

    @property
    def _given(self) -> tuple[Any, Any]:
        """What no file holds: a callable kernel, and a wrapped model."""
        aligner = self._frozen.aligner
        trained = getattr(aligner, "estimator", None)
        return getattr(aligner, "kernel", None), getattr(trained, "wrapped", None)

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
