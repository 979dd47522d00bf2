"""What the library says, in the terms of the command at hand."""

import shlex
from functools import partial
from typing import Any

import click

from dkalign.errors import option, printable, respelled

# The keywords whose flag has another name.
_FLAG_NAMES = {
    "aligner": "method",
    "n_components": "components",
    "n_landmarks": "landmarks",
    "out": "output",
    "random_state": "seed",
    "sample_weight": "weight",
    "yt": "target_label",
}
# Messages of the methods and estimators that do not use `option`. "^" is where a message starts.
_PHRASES = {
    'KOT(kernel="linear") or KWC(kernel="linear")': "KOT or KWC with " + option("kernel", "linear"),
    'normalize="zscore"': option("normalize", "zscore"),
    'normalize="l2", lower gamma,': option("normalize", "l2") + ",",
    'solver="landmarks"': option("solver", "landmarks"),
    'clusters="classes"': option("clusters", "classes"),
    "GMCV(clusters=None)": "GMCV without clusters",
    "or rotate=False": "or " + option("rotate", False),
    "with aligner=None": "without alignment",
    "^n_components=": "--components ",
    "Lower n_landmarks": "Lower " + option("n_landmarks"),
    "AlignedRegressor (--regression)": option("regression", True),
    "pass yt, with None or NaN": f"pass {option('yt')}, with an empty cell",
    "^yt ": "The target's label ",
    "^Input yt ": "The target's label ",
    "^y ": "The label ",
    "^Input y ": "The label ",
    "^Unknown label type: y ": "The label ",
    "^sample_weight ": "The weight ",
}
_NAMES = "dkalign.names"


def shown(message: object) -> str:
    """A result or a message that may hold users' names, safe to print."""
    return "\n".join(map(printable, str(message).split("\n")))


def in_flags(message: object, command: click.Command | None = None) -> str:
    """An error or a warning, with the flags of `command`, or of the one that is running."""
    context, text = click.get_current_context(), str(message)
    for phrase, replacement in (context.meta.get(_NAMES, {}) | _PHRASES).items():
        if not phrase.startswith("^"):
            text = text.replace(phrase, replacement)
        elif text.startswith(phrase[1:]):
            text = text.replace(phrase[1:], replacement, 1)
    return shown(respelled(text, partial(_flag, command or context.command)))


def call_file(path: str, name: str) -> None:
    """Have this command's messages give a temporary file the name that the user knows it by."""
    click.get_current_context().meta.setdefault(_NAMES, {})[path] = name


def _flag(command: click.Command, keyword: str, value: Any) -> str | None:
    commands = command.commands.values() if isinstance(command, click.Group) else [command]
    name = _FLAG_NAMES.get(keyword, keyword)
    for param in (param for each in commands for param in each.params):
        if isinstance(param, click.Option) and param.name == name:
            if param.is_flag or value is ...:
                return (param.secondary_opts * (value is False) or param.opts)[0]
            return f"{param.opts[0]} {shlex.quote('none' if value is None else str(value))}"
    return None
