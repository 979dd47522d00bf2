"""`dkalign report`."""

import click

from dkalign.cli import options
from dkalign.cli.inspect import wrapped_option
from dkalign.cli.messages import shown


@click.command()
@click.argument("model")
@options.output_option("REPORT", "The HTML file to write.")
@options.overwrite_option
@wrapped_option
def report(model: str, output: str, overwrite: bool, wrapped: str | None) -> None:
    """Plot what MODEL did to the domains, in one offline HTML file.

    Give the OUTDIR of a stream as MODEL to add its drift over time.
    """
    from dkalign.report.writing import write_report

    write_report(model, output, overwrite=overwrite, wrapped=wrapped)
    click.echo(shown(f"Wrote {output}."))
