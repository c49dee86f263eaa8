"""Lines and tables for the terminal. Users' text is never read as markup or as escape sequences."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rt_types.notebook import printable as printable

if TYPE_CHECKING:  # Rich is slow to import, and JSON needs none of it.
    from rich.console import Console


def new_console() -> "Console":
    """In a pipe nothing is wrapped, so that a line can be searched for."""
    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else 1 << 16
    return Console(markup=False, emoji=False, highlight=False, width=width)


_NUMBERS = ("slot", "offset", "bytes")


def print_line(text: str, style: str = "") -> None:
    new_console().print(printable(text), style=style or None, soft_wrap=True)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for column in columns:
        table.add_column(column, justify="right" if column in _NUMBERS else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if table.rows:
        new_console().print(Padding(table, (0, 0, 0, 2), expand=False))


_QUIET_SECONDS = 1.0


class _LastStep(logging.Handler):
    text = "reading"

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


@contextmanager
def progress(name: str) -> Iterator[None]:
    """On a terminal, once a compilation has taken a second, show its step until it ends."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.text import Text

    step, has_ended, start = _LastStep(), threading.Event(), time.monotonic()

    def line() -> Text:
        return Text(printable(f"Compiling {name}, {time.monotonic() - start:.0f} s: {step.text}"))

    def show() -> None:
        if not has_ended.wait(_QUIET_SECONDS):
            with Console(stderr=True).status(line()) as status:
                status.console.show_cursor()  # Ctrl-C may end the process at once.
                while not has_ended.wait(0.2):
                    status.update(line())

    thread, logger = threading.Thread(target=show), logging.getLogger("rt_types")
    logger.addHandler(step)
    logger.setLevel(logging.DEBUG)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        logger.removeHandler(step)
