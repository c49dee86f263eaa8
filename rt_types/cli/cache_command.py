"""`rt-types cache`."""

import click

from rt_types.cli.terminal import counted, printable


@click.command()
@click.option("--clear", is_flag=True, help="Remove every entry first.")
def cache(clear: bool) -> None:
    """Show the cache of compiled code, or clear it.

    RT_TYPES_CACHE_DIR moves it, and RT_TYPES_CACHE=0 turns it off.
    """
    from rt_types.compiler import cache as disk

    for path, _ in disk.entries() if clear else ():
        path.unlink(missing_ok=True)
    sizes, unused = [status.st_size for _, status in disk.entries()], disk.why_unused()
    click.echo(printable(str(disk.folder())))
    size, limit = sum(sizes) / 2**20, disk.MAX_BYTES >> 20
    click.echo(f"{counted(len(sizes), 'file')}, with {size:.1f} MiB of at most {limit}")
    if unused:
        click.echo(f"It is not used: {unused}.")
