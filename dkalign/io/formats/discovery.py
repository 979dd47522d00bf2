"""Turn a path, folder, glob or URL into a list of files of one format."""

from __future__ import annotations

import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from dkalign.errors import InputError, warn
from dkalign.io.storage.locations import Location, absolute, entries, filesystem, is_url, reaching

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    ".npy": "npy",
    ".npz": "npz",
}
_FOREIGN = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], "Export the sheet as CSV"),
    **dict.fromkeys([".pkl", ".pickle", ".joblib"], "Pickles are never loaded; save it as .npz"),
    **dict.fromkeys([".h5", ".hdf5", ".h5ad", ".mat"], "Save the arrays as .npz or Zarr"),
    **dict.fromkeys([".feather", ".arrow", ".orc", ".avro"], "Save it as Parquet"),
    **dict.fromkeys([".pdf", ".doc", ".docx"], "Save it as plain text"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".wav"], "Save its features as .npz or Zarr"),
    **dict.fromkeys([".tar", ".tgz", ".7z", ".rar"], "Unpack it first"),
}
_ZARR_METADATA = {"zarr.json", ".zgroup", ".zarray"}
_BOOKKEEPING = ("_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX", "Thumbs.db")


@dataclass(frozen=True)
class File:
    """`name` is for messages; `member` is the path below the folder or glob that was given."""

    url: str
    size: int
    name: str
    member: str = ""

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(posixpath.splitext(self.url)[1].lower())

    @property
    def suffix(self) -> str:
        """The suffix that names the format: `.csv` for `a.csv.gz`."""
        stem, suffix = posixpath.splitext(self.url.lower())
        return posixpath.splitext(stem)[1] if self.compression else suffix


@dataclass(frozen=True)
class Listing:
    """Files in name order. The format "text" leaves it to their contents."""

    name: str
    format: str
    files: tuple[File, ...]


def check_exists(location: Location) -> None:
    if not os.fspath(location):
        raise InputError("An input path is empty. Give a file, a folder, a glob or a URL.")
    with reaching(location):
        system, path = filesystem(location)
        if not system.exists(path) and not glob.has_magic(path):
            raise InputError(f"{location} does not exist.{_near_paths(absolute(location))}")


def check_apart(output: Location, inputs: Iterable[Location]) -> None:
    """Refuse an output that would replace an input, or a store that holds one."""

    def resolved(location: Location) -> str:
        return absolute(location) if is_url(location) else os.path.realpath(absolute(location))

    for location in inputs:
        if f"{resolved(location)}/".startswith(f"{resolved(output)}/"):
            raise InputError(
                f"The output {output} would replace the input {location}. Choose another."
            )


def check_store_name(output: Location) -> None:
    """Refuse a Zarr folder the name of another format, which the user would expect it to be."""
    stem, suffix = posixpath.splitext(os.fspath(output).rstrip("/"))
    if suffix.lower() in _FORMATS or suffix.lower() in COMPRESSIONS:
        raise InputError(
            f"The output is a Zarr folder, not a {suffix} file. Name it {stem}.zarr, for example."
        )


def find_files(location: Location) -> Listing:
    check_exists(location)
    name, url = os.fspath(location), absolute(location)
    with reaching(location):
        system, path = filesystem(location)
        if not system.exists(path):
            found = system.glob(path, detail=True)
            return _listing(name, url, path, _fixed_part(path), found)
        info = system.info(path)
        if info["type"] == "other":
            raise InputError(f"{name} is a pipe or a device. Save its contents to a file first.")
        if info["type"] != "directory":
            return _single(File(url, _size(url, info), name))
        if _ZARR_METADATA & set(entries(url)):
            return Listing(name, "zarr", (File(url, 0, name),))
        return _listing(name, url, path, path, system.find(path, detail=True))


def _single(file: File) -> Listing:
    if file.suffix in _FOREIGN:
        raise InputError(f"{file.name} is in a format that is not read. {_FOREIGN[file.suffix]}.")
    if not file.size:
        raise InputError(f"{file.name} is empty.")
    return Listing(file.name, _FORMATS.get(file.suffix, "text"), (file,))


def _listing(name: str, url: str, path: str, root: str, found: dict[str, Any]) -> Listing:
    protocol = url.removesuffix(path) if is_url(url) else ""
    shown = name if root == path else _fixed_part(name)
    by_format = defaultdict(list)
    for entry, info in sorted(found.items()):
        member = entry.removeprefix(root).lstrip("/")
        hidden = any(part.startswith((".", *_BOOKKEEPING)) for part in member.split("/"))
        if info["type"] != "directory" and not hidden and not member.endswith(".tmp"):
            size = _size(protocol + entry, info)
            file = File(protocol + entry, size, posixpath.join(shown, member), member)
            if file.suffix not in _FOREIGN:
                by_format[_FORMATS.get(file.suffix, "documents")].append(file)
    if not by_format:
        raise InputError(f"{name} holds no file in a format that is read.")
    chosen = _main_format(name, by_format)
    if others := [file for kind, files in by_format.items() if kind != chosen for file in files]:
        warn(f"{name}: left out {len(others)} file(s) of another format, such as {others[0].name}.")
    files = [file for file in by_format[chosen] if file.size or chosen == "documents"]
    if not files:
        raise InputError(f"Every file of {name} is empty.")
    return Listing(name, chosen, tuple(files))


def _main_format(name: str, by_format: dict[str, list[File]]) -> str:
    """Data files win over a README beside them, and a corpus over its index."""
    data = sorted(set(by_format) - {"documents"})
    prose = len(by_format.get("documents", ()))
    if not data or prose > max(3, *(len(by_format[kind]) for kind in data)):
        return "documents"
    if len(data) > 1:
        first, second = (by_format[kind][0] for kind in data[:2])
        raise InputError(
            f"{name} mixes formats, such as {first.name} and {second.name}. Choose one with a "
            f"glob in quotes, as in 'folder/*{first.suffix}'."
        )
    return data[0]


def _size(url: str, info: dict[str, Any]) -> int:
    return os.path.getsize(url) if info.get("islink") else int(info["size"] or 0)


def _fixed_part(pattern: str) -> str:
    while glob.has_magic(pattern):
        pattern = posixpath.dirname(pattern)
    return pattern


def _near_paths(url: str) -> str:
    folder, name = posixpath.split(url)
    near = get_close_matches(name, set(entries(folder)) - {name}, n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""
