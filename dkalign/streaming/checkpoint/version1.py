"""Take over a checkpoint of format 1, which committed a batch by renaming a folder to `commit/`."""

from __future__ import annotations

import hashlib
import os
import shutil
from pathlib import Path
from typing import Any

from dkalign.errors import InputError
from dkalign.storage.locations import entries, is_url
from dkalign.store.saving import load
from dkalign.streaming.checkpoint import objects
from dkalign.streaming.checkpoint.folder import OutputFolder
from dkalign.streaming.deliveries import Delivery, files_of
from dkalign.streaming.log import append_once

_DIGEST_BYTES = 2**16
_DIGEST_FILES = 64


def recovered_model(folder: OutputFolder, frozen: Any) -> Any:
    """Finish an interrupted commit, and return the model as of the last batch."""
    if not is_url(folder.output):
        _finish_commit(folder)
    elif entries(f"{folder.checkpoint}/commit"):
        raise InputError(
            f"{folder.output} was copied in the middle of a commit. Resume it once on its disk."
        )
    if folder.has_adapted_model():
        return load(folder.model)
    receipts = (folder.receipt("batch", name) for name in entries(f"{folder.checkpoint}/batches"))
    if any(receipt and receipt.get("adapted") for receipt in receipts):
        raise objects.damaged(f"The adapted model {folder.model}", "missing")
    return frozen


def sampled_digest(delivery: Delivery) -> str | None:
    """The digest in a receipt of format 1: of sizes, and of the two ends of some files."""
    if delivery.stamp is None or is_url(delivery.data):
        return None
    digest = hashlib.sha256()
    try:
        parts = files_of(Path(delivery.data))
        for index, part in enumerate(parts):
            size = part.stat().st_size
            digest.update(str(size).encode())
            if index % -(-len(parts) // _DIGEST_FILES) == 0:
                with part.open("rb") as file:
                    digest.update(file.read(_DIGEST_BYTES))
                    file.seek(max(size - _DIGEST_BYTES, file.tell()))
                    digest.update(file.read(_DIGEST_BYTES))
    except OSError:
        return None
    return digest.hexdigest()


def _finish_commit(folder: OutputFolder) -> None:
    commit = f"{folder.checkpoint}/commit"
    if (entry := objects.read_json(f"{commit}/entry.json")) is not None:
        if os.path.exists(f"{commit}/model.zarr"):
            objects.move(folder.model, f"{commit}/replaced")
            objects.move(f"{commit}/model.zarr", folder.model)
        objects.move(f"{commit}/predictions.csv", f"{folder.output}/{entry['file']}.csv")
        append_once(Path(folder.log), entry)
        os.makedirs(f"{folder.checkpoint}/batches", exist_ok=True)
        objects.move(f"{commit}/entry.json", folder.receipt_file("batch", entry["file"]))
    if os.path.exists(commit):
        shutil.rmtree(commit)
