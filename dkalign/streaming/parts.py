"""What a file or a folder holds that has not been taken yet.

Files that join a folder, and lines that are added to a file, are a further delivery with a receipt
of its own. Its name ends in `.part`, as nothing that an inbox offers does.
"""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import count

from dkalign.errors import InputError, option, reaching
from dkalign.formats.column_names import listed
from dkalign.formats.discovery import find_files
from dkalign.storage.locations import filesystem, is_url
from dkalign.streaming.checkpoint.folder import OutputFolder
from dkalign.streaming.checkpoint.version1 import sampled_digest
from dkalign.streaming.deliveries import (
    Delivery,
    Part,
    digest_of_start,
    is_outage,
    stamp_of_objects,
)
from dkalign.streaming.log import Entry
from dkalign.streaming.reading.lines import SUFFIXES

_ONE_DATA_SET = ("zarr", "mtx")  # Their files are no parts that can be read alone.
_LONGEST_STEM = 230


def untaken(folder: OutputFolder, delivery: Delivery) -> Delivery | None:
    """What is to be done next about an entry of an inbox. None if all of it has been taken."""
    receipts, name = [], delivery.name
    stem = os.fsdecode(os.fsencode(name)[:_LONGEST_STEM])
    for number in count(2):
        receipt = folder.receipt(delivery.kind, name)
        if receipt is None or receipt["status"] != "done":
            break
        receipts.append(receipt)
        name = f"{stem}.{number}.part"
    if receipts and list(delivery.stamp or ()) == receipts[-1].get("stamp"):
        return None
    rest = replace(delivery, name=name, is_whole=not receipts)
    taken = {member: part for receipt in receipts for member, part in _parts_in(receipt).items()}
    try:
        parts = _as_one(rest, receipts[-1]) if "" in taken else _parts_of(rest)
    except InputError as error:
        if is_outage(error):
            raise
        return replace(rest, fault=str(error))

    new, changed = dict[str, Part](), []
    moved = {part.digest for member, part in taken.items() if member not in parts}
    for member, part in parts.items():
        if (earlier := taken.get(member)) is None:
            new |= {} if part.digest in moved else {member: part}
        elif None not in (part.digest, earlier.digest) and part.digest != earlier.digest:
            if _has_grown(location := f"{delivery.data}/{member}".rstrip("/"), earlier, part):
                new[member] = part._replace(taken_bytes=earlier.size)
            else:
                changed.append(os.path.basename(location))
    if new:
        return replace(rest, parts=new, is_last=not changed)
    fault = (
        f"{listed(changed) if changed[1:] else ''.join(changed)} has changed since it was taken, "
        "and is not taken again. Give new rows a new name; if it was taken half-written, raise "
        f"{option('settle')}."
    )
    return replace(rest, fault=fault) if changed else None


def _parts_in(receipt: Entry) -> dict[str, Part]:
    whole = {"": ((receipt.get("stamp") or [0])[0], receipt["digest"])}
    return {member: Part(*each[:2]) for member, each in (receipt.get("parts") or whole).items()}


def _as_one(delivery: Delivery, receipt: Entry | None = None) -> dict[str, Part]:
    is_format_1 = receipt is not None and "step" not in receipt
    digest = sampled_digest(delivery) if is_format_1 else delivery.digest()
    return {"": Part(delivery.stamp.size if delivery.stamp else 0, digest)}


def _parts_of(delivery: Delivery) -> dict[str, Part]:
    location = delivery.data
    if not is_url(location):
        if not os.path.isdir(location) or (found := find_files(location)).format in _ONE_DATA_SET:
            return _as_one(delivery)
        return {f.member: Part(f.size, digest_of_start(f.url, f.size)) for f in found.files}
    system, path = filesystem(location)
    with reaching(location):
        if not system.isdir(path) or (found := find_files(location)).format in _ONE_DATA_SET:
            return _as_one(delivery)
        objects = system.find(path, detail=True)  # Their tags cost no download.
    return {
        file.member: Part(file.size, stamp_of_objects([info]).version)
        for file in found.files
        if (info := objects.get(f"{path}/{file.member}"))
    }


def _has_grown(location: str, earlier: Part, part: Part) -> bool:
    """Whether it is a text file that begins with all that it held before."""
    if not 0 < earlier.size < part.size:
        return False
    try:
        _, form, (file, *_) = find_files(location)
    except InputError:
        return False
    is_lines = form in (*SUFFIXES, "text") and not (file.member or file.compression)
    return is_lines and digest_of_start(location, earlier.size) == earlier.digest
