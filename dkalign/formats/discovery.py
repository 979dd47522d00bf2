"""Turn a path, folder, glob or URL into a list of files of one format."""

import glob
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import PurePath
from typing import Any, NamedTuple

from dkalign.errors import InputError, printable, reaching, warn
from dkalign.formats.files import COMPRESSIONS, File
from dkalign.storage.atomic import ZARR_METADATA
from dkalign.storage.locations import Location, absolute, entries, filesystem, is_url

_SUFFIXES = {
    "delimited": ".csv .tsv .tab .psv",
    "json": ".jsonl .ndjson .json",
    "parquet": ".parquet .pq .parq",
    "ipc": ".arrow .arrows .feather .ipc",
    "spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
    "pictures": ".jpg .jpeg .jfif .png .webp .gif .bmp .tif .tiff .pgm .ppm .avif .heic .heif",
    "svmlight": ".svm .svmlight .libsvm",
    **{name: f".{name}" for name in ("arff", "npy", "npz", "h5ad", "h5", "mat", "mtx")},
}
_REMEDIES = {
    "Export the sheet as CSV": ".numbers",
    "Pickles are never loaded; save it as .npz": ".pkl .pickle .joblib",
    "Save the arrays as .npz or Zarr": ".hdf5",
    "Save it as Parquet": ".orc .avro",
    "Save it as plain text": ".pdf .doc .docx",
    "Save its features as .npz or Zarr": ".wav",
    "Unpack it first": ".tar .tgz .7z .rar",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_FOREIGN = {suffix: text for text, suffixes in _REMEDIES.items() for suffix in suffixes.split()}
_SIGNATURES = {b"PAR1": "parquet", b"ARRO": "ipc", b"\xff\xff\xff\xff": "ipc"}
_PART = re.compile(r"(^|/)(part-(\w-)?\d{5}[\w-]*|\d+\.part|\d{6}_\d+)(\.(gz|bz2|xz|zst))?$")
TENX_MATRIX = re.compile(r"matrix\.mtx(\.\w+)?$")
_TENX_LIST = re.compile(r"(features|genes|barcodes)\.tsv(\.gz|\.bz2|\.xz|\.zst)?")
_HIDDEN = re.compile(r"(^|/)([._]|~\$|Thumbs\.db)|\.tmp$")


class Listing(NamedTuple):
    """Files in natural order. The format "text" leaves it to their lines."""

    name: str
    format: str
    files: tuple[File, ...]


def check_exists(location: Location) -> None:
    if not os.fspath(location):
        raise InputError("An input path is empty. Give a file, a folder, a glob or a URL.")
    with reaching(location):
        system, path = filesystem(location)
        if not system.exists(path) and not glob.has_magic(path):
            folder, name = os.path.split(absolute(location))
            near = " or ".join(get_close_matches(name, set(entries(folder)) - {name}, n=3))
            hint = near and f" Did you mean {near}?"
            raise InputError(printable(f"{location} does not exist.{hint}"))


def check_apart(output: Location, inputs: Iterable[Location]) -> None:
    """Refuse an output that would replace an input, or a store that holds one."""

    def resolved(path: Location) -> PurePath:
        return PurePath(absolute(path) if is_url(path) else os.path.realpath(absolute(path)))

    for path in inputs:
        if resolved(path).is_relative_to(resolved(output)):
            raise InputError(
                printable(f"The output {output} would replace the input {path}. Choose another.")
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
    name, url = printable(os.fspath(location)), absolute(location)
    with reaching(location):
        system, path = filesystem(location)
        if not system.exists(path):
            return _listing(name, url, path, _fixed_part(path), system.glob(path, detail=True))
        info = system.info(path)
        if info["type"] == "other":
            raise InputError(f"{name} is a pipe or a device. Save its contents to a file first.")
        if info["type"] != "directory":
            return _single(File(url, _size(url, info), name))
        if set(ZARR_METADATA) & set(names := entries(url)):
            return Listing(name, "zarr", (File(url, 0, name),))
        if "_delta_log" in (*names, posixpath.basename(path)):
            raise InputError(
                f"{name} is a Delta table, whose folder also holds deleted rows. Export its "
                "current version as Parquet."
            )
        return _listing(name, url, path, path, system.find(path, detail=True))


def lists_beside(matrix: str, names: Iterable[str]) -> dict[str, str]:
    """Which of `names` are the "features" and the "barcodes" of a 10x matrix: by its prefix."""
    prefix, found = TENX_MATRIX.sub("", matrix), {}
    for name in sorted(names, reverse=True):  # So that features win over genes.
        if name.startswith(prefix) and (role := _TENX_LIST.fullmatch(name, len(prefix))):
            found[role[1].replace("genes", "features")] = name
    return found


def _single(file: File) -> Listing:
    if file.suffix in _FOREIGN:
        raise InputError(f"{file.name} is in a format that is not read. {_FOREIGN[file.suffix]}.")
    if not file.size:
        raise InputError(f"{file.name} is empty.")
    form = _FORMATS.get(file.suffix) or _SIGNATURES.get(file.read(4), "text")
    return Listing(file.name, form, (file,))


def _listing(name: str, url: str, path: str, root: str, found: dict[str, Any]) -> Listing:
    protocol = url.removesuffix(path) if is_url(url) else ""
    shown = name if root == path else _fixed_part(name)
    by_format = defaultdict(list)
    for entry in sorted(found, key=_natural):
        member, info = entry.removeprefix(root).lstrip("/"), found[entry]
        hidden = _HIDDEN.search(member) and not _HIDDEN.search(path.removeprefix(root))
        if info["type"] != "directory" and not hidden:
            size = _size(protocol + entry, info)
            file = File(protocol + entry, size, posixpath.join(shown, printable(member)), member)
            if file.suffix not in _FOREIGN:
                unnamed = "text" if _PART.search(member) else "documents"
                by_format[_FORMATS.get(file.suffix, unnamed)].append(file)
    if not by_format and found and root != path:
        raise InputError(
            f"{name} matches no file in a format that is read. To join the files of several "
            "folders, name those, as in 'run*/matrix.mtx.gz'."
        )
    if not by_format:
        raise InputError(f"{name} holds no file in a format that is read.")
    if runs := _tenx_runs(by_format):
        return Listing(name, "mtx", _only_run(name, runs))
    if (form := _main_format(name, by_format)) == "h5" and root == path:
        return Listing(name, form, _only_run(name, by_format[form]))
    if others := [file for kind, files in by_format.items() if kind != form for file in files]:
        warn(f"{name}: left out {len(others)} file(s) of another format, such as {others[0].name}.")
    files = [file for file in by_format[form] if file.size or form in ("documents", "pictures")]
    if not files:
        raise InputError(f"Every file of {name} is empty.")
    if form in ("text", "documents"):
        form = _SIGNATURES.get(files[0].read(4), form)
    return Listing(name, form, tuple(files))


def _tenx_runs(by_format: dict[str, list[File]]) -> list[File]:
    """The matrices that have their lists of names beside them."""
    lists = [file.url for file in by_format.get("delimited", ())]
    return [file for file in by_format.get("mtx", ()) if lists_beside(file.url, lists)]


def _only_run(name: str, runs: list[File]) -> tuple[File]:
    """Two in one folder may be the raw and the filtered counts of the same cells."""
    if runs[1:]:
        raise InputError(
            f"{name} holds {len(runs)} 10x matrices, such as {runs[0].name} and "
            f"{runs[1].name}. Name one, or join several with a glob that matches only matrices."
        )
    return (runs[0],)


def _main_format(name: str, by_format: dict[str, list[File]]) -> str:
    """Data files win over a README or plots beside them, and a corpus over its index."""
    data = sorted(set(by_format) - {"documents", "pictures"})
    if data[1:] and "h5" in data:  # Beside other data it may be anything.
        data.remove("h5")
    pictures, documents = (len(by_format.get(kind, ())) for kind in ("pictures", "documents"))
    if pictures > max(documents, 10 * sum(len(by_format[kind]) for kind in data)):
        return "pictures"
    if not data or documents > max(3, *(len(by_format[k]) for k in data)):
        return "documents"
    if len(data) > 1:
        first, second = (by_format[kind][0] for kind in data[:2])
        raise InputError(
            f"{name} mixes formats, such as {first.name} and {second.name}. Choose one with a "
            f"glob in quotes, as in 'folder/*{first.suffix}'."
        )
    return data[0]


def _natural(path: str) -> list[Any]:
    """part.2 comes before part.10."""
    parts = re.split(r"(\d+)", path)
    return [(int(part), part) if at % 2 else part for at, part in enumerate(parts)]


def _size(url: str, info: dict[str, Any]) -> int:
    return os.path.getsize(url) if info.get("islink") else int(info["size"] or 0)


def _fixed_part(pattern: str) -> str:
    while glob.has_magic(pattern):
        pattern = posixpath.dirname(pattern)
    return pattern
