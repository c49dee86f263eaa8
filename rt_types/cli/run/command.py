"""The command. It imports the compiler only when it runs."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import click

from rt_types.cli import options
from rt_types.cli.terminal import progress
from rt_types.errors import ArgumentError, KernelError

_BLANK = "_"
_RANDOM_NOTE = (
    "\nnote: if the random arguments do not suit it, give a shape with --size NAME=3x4, "
    "or give values, with _ for each random one"
)


# Unknown options are let through, because an argument may be a negative number.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("file")
@click.argument("arguments", metavar="[ARG]...", nargs=-1)
@click.option("--entry", metavar="NAME", help="The function.  [default: the only one, or main]")
@click.option("--random", is_flag=True, help="Make up each ARG that is missing, or that is _.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="For --random.  [default: 0]")
@click.option(
    "--size",
    "sizes",
    metavar="N|NAME=SHAPE",
    multiple=True,
    help="For --random: every dynamic size, or one argument's shape, such as x=3x4.  [default: 8]",
)
@click.option("--time", is_flag=True, help="Call it repeatedly, and report the best time.")
@click.option(
    "--save",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each result as resultN.npy, and each written argument as written-NAME.npy.",
)
@click.option(
    "--shared-lib",
    "libraries",
    metavar="PATH",
    multiple=True,
    help="A library that defines declarations.",
)
@click.option(
    "--checked/--unchecked",
    default=True,
    show_default=True,
    help="Check indices, views and divisions.",
)
@options.fastmath
@options.threads("all the CPUs")
@options.rules
def run(
    rules: tuple[str, ...],
    checked: bool,
    fastmath: bool,
    threads: int | None,
    file: str,
    arguments: tuple[str, ...],
    entry: str | None,
    random: bool,
    seed: int | None,
    sizes: tuple[str, ...],
    time: bool,
    save: Path | None,
    libraries: tuple[str, ...],
) -> None:
    """Call a function, and print its results.

    An ARG is a number, a list or a .npy file. Written arguments are printed too, and no
    input file is ever changed.

    \b
      rt-types run saxpy.mlir 2.5 '[1, 2, 3]' y.npy
      rt-types run matmul.mlir --random --size 512 --size b=512x64 --time --unchecked
    """
    from rt_types.cli.run import random_arguments, timing, values
    from rt_types.runtime.call.slow_path import check_count
    from rt_types.runtime.functions import flat, plan_of, wait_for_tasks
    from rt_types.runtime.module import compile

    for word in (word for word in (file, *arguments) if word.startswith("--")):
        known = [name for option in run.params for name in option.opts + option.secondary_opts]
        raise click.NoSuchOption(word.partition("=")[0], possibilities=known)
    if not random and (sizes or seed is not None):
        raise click.UsageError("--size and --seed are for --random; add that")
    text = options.read_file(file)

    def compiled(checked: bool) -> Any:
        with _interruptible(), progress(text.name):
            module = compile(
                text,
                checked=checked,
                shared_libs=libraries,
                fastmath=fastmath,
                threads=threads,
                conversions=options.converter(rules).conversions if rules else (),
            )
            function: Any = flat(module[_entry_name(list(module), entry, text.name)])
            function.__self__.locate()  # One of several functions gets its machine code only now.
        wait_for_tasks(function)
        return function

    def call(function: Any, given: list[Any]) -> list[Any]:
        try:
            with _interruptible():
                return values.settled(function(*given), len(plan.results))
        except KernelError as error:
            raise KernelError(f"{error}{_RANDOM_NOTE * bool(blanks)}") from None

    plan = plan_of(function := compiled(checked))
    _refuse_split_lists(arguments)
    words = [*arguments, *[_BLANK] * (len(plan.parameters) - len(arguments)) * random]
    try:
        check_count(plan, len(words))
    except ArgumentError as error:
        remedy = ", or add --random" * (len(words) < len(plan.parameters))
        raise ArgumentError(f"{error}{remedy}") from None
    pairs = list(zip(words, plan.parameters, strict=True))
    blanks = [parameter for word, parameter in pairs if random and word == _BLANK]
    made = random_arguments.make(blanks, sizes, seed or 0)
    given = [
        made[p.position] if p in blanks else values.read_argument(word, p) for word, p in pairs
    ]
    inputs, outputs = values.inputs_of(blanks), values.outputs_of(plan)
    if save is not None:
        values.check_destinations(save, [*inputs, *outputs], [file, *arguments])
    values.report(inputs, list(made.values()), save, in_brief=True)
    best_time = timing.prepare(function, plan, given) if time else None

    if blanks and not checked:  # An index that we made up must not corrupt memory.
        call(compiled(True), deepcopy(given))
    results = call(function, given)
    written = [value for value, p in zip(given, plan.parameters, strict=True) if p.is_written]
    values.report(outputs, [*results, *written], save)
    if best_time:
        with _interruptible():
            click.echo(best_time() + "; --unchecked leaves out the checks" * checked)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Python would hold Ctrl-C back until LLVM or the kernel returns."""
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _refuse_split_lists(words: tuple[str, ...]) -> None:
    """Without quotes, the shell makes several words of `[1, 2]`."""
    for word in words[:-1]:
        if word.startswith("[") and word.endswith(","):
            raise ArgumentError(
                f"the list {word} ends at a space\nnote: quote it, as in '[[1, 2], [3, 4]]'"
            )


def _entry_name(names: list[str], wanted: str | None, file: str) -> str:
    if wanted is None and (len(names) == 1 or "main" in names):
        return names[0] if len(names) == 1 else "main"
    for name in (wanted, wanted.removeprefix("@")) if wanted else ():
        if name in names:
            return name
    if not names:
        raise ArgumentError(f"{file} has no public function\nnote: remove 'private' from one")
    problem = "several functions" if wanted is None else f"no public function @{wanted}"
    raise ArgumentError(f"{file} has {problem}\nnote: choose with --entry from {', '.join(names)}")
