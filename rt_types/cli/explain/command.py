"""`rt-types explain`."""

import click

from rt_types.cli import options


@click.command()
@click.argument("file")
@click.option(
    "--exported",
    is_flag=True,
    help="As build compiles it: a public function's tensors are row-major unless constrained.",
)
@options.as_json
def explain(file: str, exported: bool, as_json: bool) -> None:
    """Show each tensor's layout, and what forces each copy.

    The layouts are those that rt.compile chooses. No handler is needed; - is standard input.

    \b
      rt-types explain model.mlir
      rt-types explain model.mlir --exported --json
    """
    from rt_types.cli.explain.report import explanation
    from rt_types.cli.explain.tables import show

    report = explanation(options.read_file(file), exported)
    if as_json:
        options.print_json(report)
    else:
        show(report)
