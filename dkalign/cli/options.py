"""Arguments and options that several commands share. Their names are those in `jobs/`."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from dkalign.formats.options import Declared, InputOptions, declared

Decorator = Callable[[Any], Any]


def combined(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def refuse_repeats(command: click.Command, context: click.Context, words: list[str]) -> None:
    """Of an option that takes one value, Click would keep the last in silence."""
    own = click.Context(command, context, resilient_parsing=True)
    _, rest, given = command.make_parser(own).parse_args(list(words))
    for option in (each for each in given if given.count(each) > 1):
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(f"{option.opts[-1]} takes one value, but was given several.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(own, rest[0])):
        refuse_repeats(inner, own, rest[1:])


def output_option(metavar: str, description: str) -> Decorator:
    return click.option("-o", "--output", required=True, metavar=metavar, help=description)


def reading_options(kind: type[InputOptions] = InputOptions) -> Decorator:
    return combined(*(_flag(name, option) for name, option in declared(kind).items()))


def _flag(name: str, option: Declared) -> Decorator:
    flag = name.replace("_", "-")
    text = option.help + (f"  [default: {option.otherwise}]" if option.otherwise else "")
    if option.metavar:
        kind, many = click.Choice(option.choices) if option.choices else str, option.default == ()
        return click.option(
            f"--{flag}", name, type=kind, metavar=option.metavar, multiple=many, help=text
        )
    if option.default is None:  # A switch that can only be turned off.
        return click.option(f"--no-{flag}", name, is_flag=True, callback=_turned_off, help=text)
    return click.option(f"--{flag}", name, is_flag=True, help=text)


def _turned_off(_context: click.Context, _option: click.Parameter, given: bool) -> bool | None:
    return False if given else None


overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
proba_option = click.option("--proba", is_flag=True, help="Add each class's probability.")

cluster_options = combined(
    click.option(
        "--scheduler", metavar="ADDR", help="Run on this Dask scheduler (address or JSON file)."
    ),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Start N worker processes on this machine.  [default: threads]",
    ),
    click.option("--memory-limit", metavar="SIZE", help="Memory of each such worker, as in 2GB."),
)

running_options = combined(cluster_options, quiet_option)

estimator_options = combined(
    click.option(
        "--metric",
        type=click.Choice(["accuracy", "balanced_accuracy", "f1"]),
        help="What the choice of a class is tuned for.  [default: accuracy]",
    ),
    click.option(
        "--class-weight",
        type=click.Choice(["balanced"]),
        help="Give every class the same total weight.",
    ),
    click.option(
        "--shift",
        type=click.Choice(["instrument", "population"]),
        help="The domains differ by an artefact, or in reality.  [default: judged from the data]",
    ),
    click.option(
        "--method",
        type=click.Choice(["auto", "kot", "kwc", "coral", "gmcv", "none"], case_sensitive=False),
        help="How to align the domains.  [default: auto]",
    ),
    click.option(
        "--components",
        type=click.IntRange(min=1),
        metavar="D",
        help="Dimensions that kot and kwc keep.",
    ),
    click.option(
        "--kernel",
        type=click.Choice(["rbf", "linear", "poly", "laplacian", "cosine"], case_sensitive=False),
        help="Kernel of kot and kwc.  [default: rbf]",
    ),
    click.option(
        "--solver",
        type=click.Choice(["auto", "exact", "landmarks"], case_sensitive=False),
        help="Solver of kot and kwc.  [default: auto]",
    ),
    click.option(
        "--landmarks",
        type=click.IntRange(min=1),
        metavar="M",
        help="The most landmarks that the model may grow to; for kot and kwc, their number.",
    ),
    click.option(
        "--clusters", metavar="N|classes", help="Map gmcv cluster by cluster.  [default: one map]"
    ),
    click.option(
        "--rotate/--no-rotate", default=None, help="Turn the source before pairing clusters."
    ),
    click.option(
        "--normalize",
        type=click.Choice(["none", "l2", "zscore"], case_sensitive=False),
        help="Scaling of each domain.  [default: the four aligners z-score tables]",
    ),
    click.option("--keep-rows", is_flag=True, help="Allow rows of the data in the saved model."),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="Seed of every random draw.  [default: 0]",
    ),
)

adapt_option = click.option(
    "--adapt/--no-adapt",
    default=None,
    help="Take rows without a name as a new domain; or fit no map, so that no row's answer depends "
    "on the others.  [default: a domain that is plainly new gets its own map]",
)
