"""The `rt-types` command: arguments in; tables and JSON out."""

import warnings
from typing import Any

import click

from rt_types.cli.abi.command import abi
from rt_types.cli.build_command import build
from rt_types.cli.cache_command import cache
from rt_types.cli.explain.command import explain
from rt_types.cli.header_command import header
from rt_types.cli.layout.command import layout
from rt_types.cli.opt_command import opt
from rt_types.cli.relayout.command import relayout
from rt_types.cli.run.command import run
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
        except Error as error:
            raise click.ClickException(printable(str(error))) from None
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            raise click.ClickException(printable(str(error))) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(
    cls=_Group,
    commands=[abi, build, cache, explain, header, layout, opt, relayout, run],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="rt-types", prog_name="rt-types")
def main() -> None:
    """Tell how an MLIR function is called, and then call it."""
