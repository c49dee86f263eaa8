"""The report of `rt-types explain`, as text."""

from rt_types.abi.report import Report
from rt_types.cli.terminal import counted, print_line, print_table

_UNNAMED = "(unnamed)"


def show(report: Report) -> None:
    print_line(f"Layouts {'when exported' if report['is_exported'] else 'in the JIT'}", "dim")
    for function in report["functions"]:
        _function(function)
    if not report["functions"]:
        print_line("No function has a ranked tensor.")


def _function(function: Report) -> None:
    print_line(f"\n@{function['name']} at {function['place']}", "bold")
    values = [
        (v["name"] or _UNNAMED, v["place"], v["type"], v["layout"], _origin(v["constraint"]))
        for v in function["values"]
    ]
    print_table(("value", "place", "type", "layout", "given by"), values)
    if function["views"]:
        print_line("\nTransposes and reshapes")
    views = [
        (v["name"] or _UNNAMED, v["place"], v["op"], "free" if v["is_free"] else "needs a copy")
        for v in function["views"]
    ]
    print_table(("value", "place", "op", "cost"), views)
    print_line(f"\nCopies: {len(function['copies']) or 'none'}")
    for copy in function["copies"]:
        _copy(copy)


def _origin(constraint: Report | None) -> str:
    return "{reason}, at {place}".format(**constraint) if constraint else "no constraint"


def _copy(copy: Report) -> None:
    size = (
        f"{copy['element_size_in_bits'] / 8:g} bytes per element"
        if copy["size_bytes"] is None
        else counted(copy["size_bytes"], "byte")
    )
    move = "from {from_layout} to {to_layout} for {place}".format(**copy)
    print_line(f"  {copy['value'] or _UNNAMED} {move}: {size}", "bold")
    for verb, constraint in zip(("comes from", "is needed by"), copy["constraints"], strict=False):
        print_line(f"    {verb} {_origin(constraint)}: {constraint['layout']}")
    if not copy["constraints"]:
        print_line("    is written in the file, as rt.relayout")
    outcome = "fused into a loop that runs anyway" if copy["is_fused"] else "a loop of its own"
    print_line(f"    is {outcome}")
