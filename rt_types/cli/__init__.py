"""The `rt-types` command: arguments in; tables and JSON out."""

import warnings
from typing import Any

import click

from rt_types.cli.commands import COMMANDS
from rt_types.cli.terminal import printable
from rt_types.errors import Error


def _show_warning(message: Warning | str, *origin: object, **more: object) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Bad input gets one message and status 1, and no traceback."""
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (Error, OSError) as error:
            raise click.ClickException(printable(str(error))) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(
    cls=_Group, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rt-types", prog_name="rt-types")
def main() -> None:
    """Tell how an MLIR function is called, and then call it."""
