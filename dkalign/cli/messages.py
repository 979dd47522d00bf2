"""What the library says, in the terms of the command at hand."""

import shlex
from functools import partial
from typing import Any

import click

from dkalign.errors import printable, respelled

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
_NAMES = "dkalign.names"


def shown(message: object) -> str:
    """A result or a message that may hold users' names, safe to print."""
    return "\n".join(map(printable, str(message).split("\n")))


def in_flags(message: object, command: click.Command | None = None) -> str:
    """An error or a warning, with the flags of `command`, or of the one that is running."""
    context, text = click.get_current_context(), str(message)
    for path, name in context.meta.get(_NAMES, {}).items():
        text = text.replace(path, name)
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
