"""Every option for reading an input, declared once.

A field here is a flag of the commands, and a keyword of `read_domains`, `read_batch` and `stream`.
Its class says where it applies. A model remembers the `FileOptions` of each domain.
"""

# ruff: noqa: RUF009  (`_option` gives a `field`)
import inspect
import os
import textwrap
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from dkalign import errors
from dkalign.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

_TYPES = {None: "bool", "DIR": "path or URL", "FILE": "path or data frame"}


class Declared(NamedTuple):
    """An option whose `metavar` is "COL" gives columns a role. Without one it is a switch.

    `otherwise` says what happens without the option, and `is_path` which values name a path.
    """

    help: str
    metavar: str | None = None
    otherwise: str | None = None
    default: Any = None
    choices: tuple[str, ...] = ()
    is_path: Callable[[str], bool] | None = None
    is_input: bool = False


def _option(*about: Any, **named: Any) -> Any:
    option = Declared(*about, **named)
    return field(default=option.default, metadata={"option": option})


def _any_value(_value: str) -> bool:
    return True


def is_label_file(value: str) -> bool:
    return value.lower().endswith(".npy")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is written. None leaves it to the file, and to what the model remembers."""

    header: bool | None = _option(
        "The first line is data; the columns are 'column 1', 'column 2' ..."
    )
    sheet: str | None = _option("Sheet of a workbook.", "NAME", "the first")
    encoding: str | None = _option("Text encoding.", "NAME", "Unicode or Windows-1252")
    decimal: str | None = _option("Decimal mark.", "[.|,]", "detected", choices=(".", ","))
    layer: str | None = _option(
        "Layer of AnnData, or array of a file, that holds the rows.", "NAME", "X"
    )

    def __post_init__(self) -> None:
        for name, option in declared(type(self)).items():
            value = getattr(self, name)
            if option.default == ():
                object.__setattr__(self, name, as_names(value))
            elif option.choices and value not in (None, *option.choices):
                allowed = " or ".join(map(repr, option.choices))
                raise InputError(f"{name} must be {allowed}, not {value!r}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"Unknown encoding {self.encoding!r}. Try utf-8 or cp1252.") from None

    def given(self, kind: type["FileOptions"]) -> dict[str, Any]:
        """Those of the options of `kind` that are not left at their defaults."""
        values = ((name, getattr(self, name), each) for name, each in declared(kind).items())
        return {name: value for name, value, each in values if value is not each.default}


@dataclass(frozen=True, kw_only=True)
class InputOptions(FileOptions):
    """For any input, also one that a model already knows the columns of."""

    id: str | None = _option("Column that names the rows; never a feature.", "COL")
    scratch: Any = _option(
        "Folder or URL for temporary data, seen by every worker.",
        "DIR",
        "the system's",
        is_path=_any_value,
    )

    @property
    def roles(self) -> list[tuple[str, str]]:
        """Each option that names a column, with each column that it names."""
        roles = (name for name, option in declared(type(self)).items() if option.metavar == "COL")
        return [(role, name) for role in roles for name in as_names(getattr(self, role))]


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(InputOptions):
    """What the columns are for. The others' roles are inferred from a sample of the source."""

    label: str | None = _option(
        "Column of labels; for an array, a .npy file of them.",
        "COL",
        "label",
        is_path=is_label_file,
        is_input=True,
    )
    regression: bool = _option("Labels are quantities, not classes.", default=False)
    unlabelled: tuple[str, ...] = _option(
        "A label that stands for none, such as Unknown.", "WORD", default=()
    )
    by: tuple[str, ...] = _option(
        "Column that names each row's person, batch or instrument; of several, each combination.",
        "COL",
        default=(),
    )
    pairs: str | None = _option(
        "Column whose equal values mark one sample, measured in both domains; never a feature.",
        "COL",
    )
    weight: str | None = _option("Column of source rows' weights; never a feature.", "COL")
    text: tuple[str, ...] = _option("Learn from this column's words.", "COL", default=())
    numeric: tuple[str, ...] = _option("Read this column as numbers.", "COL", default=())
    categorical: tuple[str, ...] = _option("Read this column as categories.", "COL", default=())
    date: tuple[str, ...] = _option(
        "Learn from this column's hour, weekday and month.", "COL", default=()
    )
    ignore: tuple[str, ...] = _option("Leave this column out.", "COL", default=())
    encoder: Any = _option(
        "Pretrained model that embeds the text, or a folder of pictures.",
        "NAME_OR_FOLDER",
        is_path=os.path.isdir,
    )
    single_words: bool = _option(
        "Leave out word pairs and character grams: far quicker, and less accurate.", default=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label == "":  # As from an unset variable. A guess at the column could mislead.
            raise InputError(f"{errors.option('label')} is empty. Give a column's name.")


@dataclass(frozen=True, kw_only=True)
class DomainOptions(ColumnOptions):
    """For a source and a target together."""

    target_label: str | None = _option(
        "Also learn from the target's labels in this column.",
        "COL",
        is_path=is_label_file,
        is_input=True,
    )
    labels: Any = _option(
        "Also learn from the target's labels in this table, joined by id.",
        "FILE",
        is_path=_any_value,
        is_input=True,
    )


_OPTIONS: dict[str, tuple[type, Declared]] = {
    each.name: (home, each.metadata["option"])
    for home in (ColumnOptions, DomainOptions, InputOptions, FileOptions)
    for each in fields(home)
    if each.name in inspect.get_annotations(home)
}


def declared(kind: type) -> dict[str, Declared]:
    """The options that a class has, in the order in which help shows them."""
    return {name: option for name, (home, option) in _OPTIONS.items() if issubclass(kind, home)}


def paths_among(arguments: dict[str, Any], only_read: bool = False) -> dict[str, str]:
    """The options that name a path. A command may have one of these names for its own use."""
    return {
        name: value
        for name, option in declared(DomainOptions).items()
        if (value := arguments.get(name)) and option.is_path and option.is_path(value)
        if option.is_input or not only_read
    }


def as_names(names: Any) -> tuple[str, ...]:
    many = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names)) if many else () if names is None else (str(names),)


def with_keywords(
    kind: type[FileOptions], only: Collection[str] | None = None
) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature, and at `{options}` in its docstring."""
    options = {name: each for name, each in declared(kind).items() if only is None or name in only}

    def decorate(function: Function) -> Function:
        own = inspect.signature(function)
        parameters = [p for p in own.parameters.values() if p.kind != p.VAR_KEYWORD]
        for name, option in options.items():
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=option.default))
        signature = own.replace(parameters=parameters)

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in sorted(keywords.keys() - signature.parameters.keys()):
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}"
                )
            return function(*arguments, **keywords)

        entries = "\n".join(_entry(*each) for each in options.items())
        checked.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", entries)
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Function, checked)

    return decorate


def _entry(name: str, option: Declared) -> str:
    kind = "str or list of str" if option.default == () else _TYPES.get(option.metavar, "str")
    text = option.help
    if not option.metavar and option.default is None:
        text = f"If False, {text[0].lower()}{text[1:]}"
    text += f" Default: {option.otherwise}." if option.otherwise else ""
    return f"{name} : {kind}, optional\n{textwrap.indent(textwrap.fill(text, 88), '    ')}"
