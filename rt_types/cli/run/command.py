"""`rt-types run`."""

import signal
from pathlib import Path

import click

from rt_types.cli import options
from rt_types.errors import ArgumentError


# Unknown options are let through, because an argument may be a negative number.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("file")
@click.argument("arguments", metavar="[ARG]...", nargs=-1)
@click.option("--entry", metavar="NAME", help="The function.  [default: the only one, or main]")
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
def run(
    checked: bool,
    file: str,
    arguments: tuple[str, ...],
    entry: str | None,
    save: Path | None,
    libraries: tuple[str, ...],
) -> None:
    """Call a function, and print its results and the arguments that it writes.

    An ARG is a number, a list or a .npy file. No input file is ever changed.

    \b
      rt-types run saxpy.mlir 2.5 '[1, 2, 3]' y.npy
    """
    from rt_types.cli.run import values
    from rt_types.runtime.call.slow_path import check_count
    from rt_types.runtime.functions import plan_of, wait_for_tasks
    from rt_types.runtime.module import compile

    for word in (word for word in (file, *arguments) if word.startswith("--")):
        raise click.NoSuchOption(
            word.partition("=")[0],
            possibilities=["--entry", "--save", "--shared-lib", "--unchecked"],
        )
    text = options.read_file(file)
    module = compile(text, checked=checked, shared_libs=libraries)
    function = module[_entry_name(list(module), entry, text.name)]
    plan = plan_of(function)
    wait_for_tasks(function)
    _refuse_split_lists(arguments)
    check_count(plan, len(arguments))
    given = [values.read_argument(*pair) for pair in zip(arguments, plan.parameters, strict=True)]
    outputs = values.outputs_of(plan)
    if save is not None:
        values.check_destinations(save, outputs, [file, *arguments])

    # Python would hold Ctrl-C back until the kernel ends.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        results = values.settled(function(*given), len(plan.results))
    finally:
        signal.signal(signal.SIGINT, previous)
    written = [value for value, p in zip(given, plan.parameters, strict=True) if p.is_written]
    values.report(outputs, [*results, *written], save)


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
