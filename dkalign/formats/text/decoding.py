"""Bytes as text."""

import codecs
from typing import Any

from charset_normalizer import from_bytes

from dkalign.errors import InputError, option
from dkalign.formats.batches import Reading

Encodings = tuple[str, ...]
"""Those that a file may be in. The first that its bytes are valid in counts."""

_UNICODE = ("utf-8", "utf-16", "utf-32")
USUAL: Encodings = (*_UNICODE, "Windows-1252")
# With nothing to sample, the library goes by validity. Its sense of what looks natural errs.
_BY_VALIDITY: dict[str, Any] = {
    "steps": 1,
    "chunk_size": 1,
    "threshold": 100,
    "preemptive_behaviour": False,
}


def encodings_of(reading: Reading) -> Encodings:
    """One that is only remembered gives way to Unicode, unless its own bytes would pass for it."""
    if reading.encoding is None:
        return USUAL
    name = codecs.lookup(reading.encoding).name
    is_like_ascii = not name.endswith(("-le", "-be")) and not name.startswith("iso2022")
    return (*_UNICODE, name) if "encoding" in reading.assumed and is_like_ascii else (name,)


def encoding_of(data: bytes, encodings: Encodings) -> str:
    if len(encodings) == 1:
        return encodings[0]
    match = from_bytes(data, cp_isolation=list(encodings), **_BY_VALIDITY).best()
    return encodings[0] if match is None else match.encoding


def decoded(data: bytes, encodings: Encodings, name: str, notes: set[str]) -> str:
    """`notes` receives what was assumed."""
    try:
        text = data.decode(encoding := encoding_of(data, encodings))
    except UnicodeError:
        raise undecodable(name, encodings) from None
    if encoding == "cp1252" and encodings == USUAL:
        advice = f"for another, pass {option('encoding')}"
        notes.add(f"text that is not UTF-8 was read as Windows-1252; {advice}")
    if "\0" in text and ("\0" * 4 in text or 50 * text.count("\0") > len(text)):
        raise InputError(
            f"{name} holds zero bytes, so it is damaged or is not text. For UTF-16 without a "
            f"byte-order mark, pass {option('encoding', 'utf-16-le')}."
        )
    return text.removeprefix("\ufeff").replace("\0", " ")


def undecodable(name: str, encodings: Encodings) -> InputError:
    kinds = " or ".join(encodings).replace("utf", "UTF")
    return InputError(
        f"{name} is not {kinds} text. Repair it, or pass another {option('encoding')}."
    )
