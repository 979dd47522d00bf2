"""Find an encoder's files, on a model hub or in a folder, and know them again by a checksum."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dkalign.errors import InputError, install_advice
from dkalign.records import record

FOLDER_VARIABLE = "DKALIGN_ENCODER_FOLDER"
"""Names a copy of a saved model's encoder, on a machine that cannot reach the original."""

_RECIPE = 2
_PACKAGES = ("torch", "transformers", "sentence_transformers", "PIL")
# Neither code nor pickles are ever fetched.
_FETCHED = ["*.safetensors", "*.json", "*.txt", "*.model"]
_OTHER_RUNTIMES = ("onnx", "openvino", "coreml")


@record("io.pretrained")
class Pretrained:
    """An encoder: a hub's model at a `revision`, with its `files`; or a folder's absolute path.

    A stored model keeps its `recipe` for pictures, and so its features. The first took any file of
    16 bits to use them all, and any network's first token for its class token.
    """

    name: str
    checksum: str
    revision: str | None = None
    files: tuple[str, ...] = ()
    recipe: int = 1


def identify(name: str | os.PathLike[str]) -> Pretrained:
    """The encoder that a user named. It is downloaded if need be, but not loaded."""
    check_installed()
    name = os.path.expanduser(name)
    if os.path.isdir(name):
        return Pretrained(os.path.abspath(name), _checksum(name, Path(name)), recipe=_RECIPE)
    if not name or os.path.exists(name) or os.path.isabs(name) or name.startswith("."):
        raise InputError(f"The encoder {name!r} is not a folder. Give a model's folder or name.")
    folder = _download(name, None, "pass that folder as --encoder")
    fetched = (path.relative_to(folder) for pattern in _FETCHED for path in folder.rglob(pattern))
    files = sorted(path.as_posix() for path in fetched if path.parts[0] not in _OTHER_RUNTIMES)
    return Pretrained(name, _checksum(name, folder), folder.name, tuple(files), _RECIPE)


def locate(encoder: Pretrained) -> Path:
    """This machine's folder of the very same weights."""
    check_installed()
    remedy = f"set {FOLDER_VARIABLE} to that folder"
    if copy := os.environ.get(FOLDER_VARIABLE):
        folder = Path(copy)
    elif encoder.revision is None:
        folder = Path(encoder.name)
    else:
        folder = _cached(encoder) or _download(encoder.name, encoder.revision, remedy)
    if not folder.is_dir():
        raise InputError(f"The encoder's folder {folder} is missing. Copy it here, and {remedy}.")
    if (found := _checksum(str(folder), folder)) != encoder.checksum:
        raise InputError(
            f"{folder} holds other weights (checksum {found[:12]}) than the encoder {encoder.name} "
            f"had ({encoder.checksum[:12]}). Restore those weights, or fit again."
        )
    return folder


def check_installed() -> None:
    if missing := [package for package in _PACKAGES if find_spec(package) is None]:
        raise InputError(f"An encoder needs {missing[0]}. {install_advice('encoders')}")


def _cached(encoder: Pretrained) -> Path | None:
    """The hub's cache may hold only those files that another program wanted."""
    with suppress(OSError):
        folder = _snapshot(encoder.name, revision=encoder.revision, local_files_only=True)
        return folder if all((folder / file).exists() for file in encoder.files) else None
    return None


def _snapshot(name: str, **options: Any) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    ignored = [f"{runtime}/*" for runtime in _OTHER_RUNTIMES]
    options |= {"allow_patterns": _FETCHED, "ignore_patterns": ignored}

    class Progress(tqdm):
        """On a terminal only, and not for files that are here already."""

        def __init__(self, *args: Any, **settings: Any) -> None:
            super().__init__(*args, **settings | {"disable": None, "delay": 2, "leave": False})

    return Path(snapshot_download(name, tqdm_class=Progress, **options))


def _download(name: str, revision: str | None, remedy: str) -> Path:
    try:
        return _snapshot(name, revision=revision)
    except Exception as error:  # The hub and its HTTP client each have their own.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot fetch the encoder {name} ({reason[:200]}). Check the name. Without a network, "
            f"run `hf download {name} --local-dir FOLDER` on another machine, copy FOLDER here, "
            f"and {remedy}."
        ) from None


def _checksum(name: str, folder: Path) -> str:
    """Of every file of weights. Refuses a model that could only be loaded by running its code."""
    parts = _parts(name, folder)
    files = sorted({file for part in parts for file in part.glob("*.safetensors")})
    pickled = [p for p in parts if any(p.glob("*model*.bin")) and not any(p.glob("*.safetensors"))]
    if pickled or not files:
        raise InputError(
            f"The encoder {name} lacks weights in .safetensors files, and pickles are never "
            "loaded. Choose another, or save it again with save_pretrained."
        )
    digests = [_digest(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _parts(name: str, folder: Path) -> list[Path]:
    """The folder, and those of the modules that a sentence-transformers model lists."""
    if not (listing := folder / "modules.json").exists():
        return [folder]
    try:
        modules = [(str(m["type"]), folder / m["path"]) for m in json.loads(listing.read_bytes())]
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{listing} is damaged. Copy or download the encoder again.") from None
    for module, _ in modules:
        if not module.startswith("sentence_transformers."):
            raise InputError(
                f"The encoder {name} needs code of its own ({module}), which is never run. Choose "
                "another."
            )
    return [folder, *(part for _, part in modules)]


@cache
def _digest(file: Path, _size: int, _modified: int) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
