"""The `dkalign` command: finds the subcommand, and turns failures into messages and exit codes."""

from __future__ import annotations

import signal
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import Any

import click

from dkalign import __version__
from dkalign.cli.messages import in_flags
from dkalign.cli.options import refuse_repeats
from dkalign.errors import AlignmentWarning, DiskFullError, InputError
from dkalign.process import tune_own_process

_COMMANDS = (
    *("demo", "fit", "predict", "evaluate", "crossval", "suggest", "transform", "stream"),
    *("inspect", "report", "convert", "submit", "status", "wait", "cancel"),
)
# The modules of `dkalign.cli` that define them, if not `commands`. These import the rest of the
# package inside their functions, which keeps `--help` quick.
_MODULES = {name: name for name in ("demo", "predict", "stream", "inspect", "report")}
_MODULES |= dict.fromkeys(("submit", "status", "wait", "cancel"), "submit")


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f"dkalign.cli.{_MODULES.get(cmd_name, 'commands')}"), cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command is not None:
            refuse_repeats(command, ctx, words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", AlignmentWarning)
                warnings.showwarning = partial(self._show_warning, ctx)
                return super().invoke(ctx)
        except DiskFullError as error:
            raise click.ClickException(self._told(ctx, error)) from error
        except InputError as error:
            raise _BadInput(self._told(ctx, error)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + signal.SIGINT)
        except MemoryError as error:
            raise click.ClickException(f"Out of memory. {error}") from error
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of our output has gone.
        except OSError as error:
            raise click.ClickException(self._told(ctx, error)) from error

    def _show_warning(self, ctx: click.Context, message: Warning | str, *_: Any, **__: Any) -> None:
        click.echo(f"Warning: {self._told(ctx, message)}", file=sys.stderr)

    def _told(self, ctx: click.Context, message: object) -> str:
        with ctx.scope(cleanup=False):  # A warning may come from another thread.
            return in_flags(message, self.get_command(ctx, ctx.invoked_subcommand or ""))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dkalign")
def cli() -> None:
    """Learn from a labelled source and predict on a target that is distributed differently.

    \b
      dkalign fit source.csv target.csv --label species -o model.zarr
      dkalign predict model.zarr target.csv -o predictions.csv
    """


def main() -> None:
    # Leave by an exception, so that temporary stores and local workers are cleaned up.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    if "numpy" not in sys.modules:  # Or else another program called us.
        tune_own_process()
    cli(prog_name="dkalign", windows_expand_args=False)  # A quoted glob is ours to expand.
