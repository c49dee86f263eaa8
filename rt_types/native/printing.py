"""Printing to standard output, through libc so that it keeps its order with other C code."""

from rt_types.native import dsl, libc
from rt_types.native.dsl import NULL, ref


def print_float(number: float) -> None:
    libc.printf("%g", number)


def print_signed(number: int) -> None:
    libc.printf("%lld", number)


def print_unsigned(number: int) -> None:
    libc.printf("%llu", number)


@dsl.noinline
def print_text(characters: int) -> None:
    """Up to eight bytes of text, with the first in the lowest bits."""
    libc.printf("%.8s", ref(characters))


def flush() -> None:
    """All streams, since each libc has its own name for standard output."""
    libc.fflush(NULL)
