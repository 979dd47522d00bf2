"""Tell the format of a text file whose suffix does not."""

import re

from dkalign.errors import option, warn
from dkalign.formats.batches import Reading
from dkalign.formats.column_names import name_key
from dkalign.formats.files import File
from dkalign.formats.text.decoding import decoded, encodings_of
from dkalign.formats.text.lines import HEAD_BYTES

# Comments and rows without features, then a label and a pair. A header or a date does not match.
_LABEL = r"[-+]?[\d.]++(e[-+]?\d+)?"
_SVMLIGHT = re.compile(rf"(?i)(({_LABEL})?[ \t]*+(#.*)?[\r\n]\s*+)*+{_LABEL}[ \t]+(qid|\d+):")


def text_format(file: File, reading: Reading) -> str:
    head = file.read(HEAD_BYTES)
    start = re.sub(rb"[\0\x80-\xff]", b"", head[: 2**16]).decode().lstrip()  # In any encoding.
    if reading.text and reading.header and file.suffix == ".txt" and len(head) < HEAD_BYTES:
        text, column = decoded(head, encodings_of(reading), file.name, set()), reading.text[0]
        if name_key(column) not in map(name_key, re.split(r'[\t;|,"\n]', text[: 2**14])):
            if "\n" in text.strip():
                warn(
                    f"{file.name} was read as one document. For one a line, add a first line "
                    f"{column!r}, or pass {option('header', False)}."
                )
            return "documents"
    if re.match(r'(\[\s*)?\{\s*"', start):
        return "json"
    return "svmlight" if _SVMLIGHT.match(start) else "delimited"
