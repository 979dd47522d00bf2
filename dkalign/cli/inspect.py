"""`dkalign inspect`."""

import json
from collections.abc import Iterator
from typing import Any

import click

_SHOWN_ITEMS = 12
_ONLY_IN_JSON = ("domains", "source_ids", "target_ids")

wrapped_option = click.option(
    "--wrapped",
    metavar="MODULE:NAME",
    help="For a model from dkalign.wrap: where to import the model that it wraps.",
)


@click.command()
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
@wrapped_option
def inspect(model: str, as_json: bool, wrapped: str | None) -> None:
    """Show what MODEL reads, which method ran, what changed, and its domains."""
    from dkalign.diagnostics.changes import changes_of, table_lines
    from dkalign.formats.discovery import check_exists
    from dkalign.jobs.domains import domain_lines, domains_of
    from dkalign.store.saving import load

    check_exists(model)
    estimator = load(model, model=wrapped)
    summary = estimator.summary()
    if encoding := getattr(estimator, "encoding_", None):
        roles = {"label": encoding.columns.label, "id": encoding.columns.id}
        summary["reads"] = {**encoding.summary(), **roles, "by": encoding.columns.by}
    domains = domains_of(estimator)
    changes = changes_of(estimator) or {"columns": {}, "values": {}}
    if as_json:
        click.echo(json.dumps(summary | {"domains": domains, **changes}, indent=2))
        return
    if made := summary.get("provenance"):
        versions = ", ".join(f"{name} {number}" for name, number in made["versions"].items())
        files = [each["name"] for each in made.get("files", ())]
        summary["provenance"] = {"versions": versions} | ({"files": files} if files else {})
    lines = list(_lines(summary, ""))
    width = max(len(name) for name, _ in lines)
    click.echo("\n".join(f"{name:<{width}}  {text}".rstrip() for name, text in lines))
    for table in filter(None, ([*table_lines(changes)], [*domain_lines(domains)])):
        click.echo("\n".join(["", *table]))


def _lines(values: dict[str, Any], indent: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if key in _ONLY_IN_JSON:
            continue
        name = indent + key.replace("_", " ")
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = {str(index): _text(item) for index, item in enumerate(value, start=1)}
        if isinstance(value, dict) and value:
            yield name, ""
            yield from _lines(value, indent + "  ")
        elif value not in (None, [], {}):
            yield name, _text(value)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        rest = f", ... ({len(value):,} in all)" if len(value) > _SHOWN_ITEMS else ""
        return ", ".join(map(_text, value[:_SHOWN_ITEMS])) + rest
    if isinstance(value, float):
        return f"{value:.4g}"
    text = str(value)
    return text if text.isprintable() else repr(text)
