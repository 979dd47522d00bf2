"""What the library says, in the command line's terms: flags, and the user's own file names."""

import re

from dkalign.errors import printable

_TEMPORARY = r"\.[0-9a-f]{8}-\d+-[0-9a-f]{8}\.tmp"
_REWRITES = (
    (r" \([^()]* in Python\)", ""),
    (rf"\S*\.dkalign-scratch{_TEMPORARY}/(standard input)", r"\1"),
    (rf"(\S*)/\.dkalign-scratch{_TEMPORARY}[\w/.-]*(?<!\.)", r"temporary data in \1"),
    (rf"/\.([^/]+?){_TEMPORARY}[\w/.-]*(?<!\.)", r"/\1"),
    (r'\b(normalize|kernel|solver|clusters)="(\w+)"', r"--\1 \2"),
    (r"\bn_(components|landmarks)=", r"--\1 "),
    (r"(?<!\S)n_(components|landmarks)\b", r"--\1"),
    (r"\baligner=(KOT|KWC|CORAL|GMCV|None)(\(\))?", lambda found: f"--method {found[1].lower()}"),
    (r"GMCV\(clusters=None\)", "--method gmcv without --clusters"),
    (r"\brotate=False", "--no-rotate"),
    (r"AlignedRegressor \(--regression\)", "--regression"),
    (r"\b(in|pass) yt\b(, with None or NaN)?", lambda found: _target_labels(*found.groups())),
    (r"^(Input )?yt(?= )", "--target-label"),
    (r"^(Input |Unknown label type: )?y(?= )", "The label"),
    (r"(?<!\S)sample_weight(?= )", "--weight"),
    (r"(?<!\S)class_weight(?= )", "--class-weight"),
    (r", lower gamma,", ","),
    (r" at gamma=\S+", ""),
    (r"\btol=(\S+)", r"its tolerance of \1"),
)


def shown(message: object) -> str:
    """A result or a message that may hold users' names, safe to print."""
    return "\n".join(map(printable, str(message).split("\n")))


def in_flags(message: object) -> str:
    """An error or a warning, without Python's arguments and hidden temporary names."""
    text = str(message)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return shown(text)


def _target_labels(word: str, gaps: str | None) -> str:
    return f"{word} --target-label" + (", with an empty cell" if gaps else "")
