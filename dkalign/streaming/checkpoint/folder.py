"""Where things are in a stream's output folder, and whose stream it is."""

from __future__ import annotations

import os
from typing import Any

from dkalign.errors import InputError, option, reaching
from dkalign.storage.locations import Location, absolute, entries, filesystem, is_url
from dkalign.store.saving import fingerprint, load
from dkalign.streaming.checkpoint import objects
from dkalign.streaming.deliveries import Kind
from dkalign.streaming.log import LOG, Entry, entries_in

FORMAT_VERSION = 3

_MODEL = "/checkpoint/model.zarr"
_EMPTY_FOLDER = f"Give {option('out')} a new or empty folder."
_RECEIPTS = {"batch": "batches", "labels": "labels"}
_BEFORE_SETTINGS = {"draft", "lock", "owner", "state.json"}


class OutputFolder:
    """Reads only. `Journal` does the writing."""

    def __init__(self, output: Location) -> None:
        self.output = absolute(output)
        self.checkpoint = f"{self.output}/checkpoint"
        self.log = f"{self.output}/{LOG}"
        self.model = self.output + _MODEL
        self.settings_file = f"{self.checkpoint}/stream.json"

    @classmethod
    def holding(cls, location: Location) -> OutputFolder | None:
        """The stream whose output folder, or whose adapted model, this is."""
        folder = cls(absolute(location).replace(os.sep, "/").removesuffix(_MODEL))
        return None if folder.settings() is None else folder

    def settings(self) -> dict[str, Any] | None:
        settings = objects.read_json(self.settings_file)
        if settings is not None and settings.get("format_version") not in (1, 2, FORMAT_VERSION):
            raise InputError(
                f"The checkpoint in {self.output} has format version "
                f"{settings.get('format_version')}, and this dkalign reads up to version "
                f"{FORMAT_VERSION}. Upgrade dkalign, or choose another output folder."
            )
        return settings

    def entries(self) -> list[Entry]:
        return list(entries_in(self.output))

    def has_adapted_model(self) -> bool:
        return objects.read(f"{self.model}/zarr.json") is not None

    def latest_model(self, wrapped: Any = None) -> Any:
        """The adapted model, or else the one that the stream started with."""
        if self.has_adapted_model():
            return load(self.model, model=wrapped)
        settings = self.settings() or {}
        if not settings.get("model"):
            raise InputError("The stream's model was passed in memory, and has not adapted.")
        if fingerprint(settings["model"]) != settings["fingerprint"]:
            raise InputError(f"{settings['model']} has been replaced since the stream started.")
        return load(settings["model"], model=wrapped)

    def receipt_file(self, kind: Kind, name: str) -> str:
        return f"{self.checkpoint}/{_RECEIPTS[kind]}/{name}"

    def receipt(self, kind: Kind, name: str) -> Entry | None:
        """The last log entry for a name. One file each keeps the look-up flat in a long stream."""
        return objects.read_json(self.receipt_file(kind, name))

    def check_writable(self, path: str) -> None:
        """Refuse a file in the output whose commit could never be finished."""
        if is_url(self.output):
            return
        try:
            open(f"{self.output}/{path}", "rb").close()
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(
                f"Cannot write {error.filename}: {error.strerror}. Rename the input."
            ) from error

    def refuse_unrelated_contents(self) -> None:
        if self.settings() is not None:
            return
        system, path = filesystem(self.output)
        with reaching(self.output):
            if system.isfile(path):
                raise InputError(f"{self.output} is a file. {_EMPTY_FOLDER}")
            found = {*entries(self.output)} - {"checkpoint"}
            found |= {*entries(self.checkpoint)} - _BEFORE_SETTINGS
        # Another stream may have started meanwhile.
        if any(not name.startswith(".") for name in found) and self.settings() is None:
            raise InputError(
                f"{self.output} holds other files and no stream's checkpoint. {_EMPTY_FOLDER}"
            )

    def refuse_other_stream(self, stored: dict[str, Any], given: dict[str, Any]) -> None:
        """A model in memory has no fingerprint, and is known by its arrays."""
        key = "fingerprint" if stored.get("fingerprint") and given["fingerprint"] else "arrays"
        if stored.get(key) != given[key]:
            place = f" (then at {stored['model']})" if stored.get("model") else ""
            raise InputError(
                f"The stream in {self.output} was started with another model{place}. Give that "
                "model, or choose another output folder."
            )
        for name, value in given["options"].items():
            earlier = stored.get("options", {}).get(name)
            if earlier != value:
                how = f"with {option(name, earlier)}" if earlier else f"without {option(name)}"
                raise InputError(
                    f"The stream in {self.output} was started {how}. Resume it in the same way, "
                    "or choose another output folder."
                )
