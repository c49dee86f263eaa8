"""ABI queries in a loop, beside xDSL's own printing of the type; and the command's start."""

import subprocess
import sys

from timing import best_seconds, record, show

import rt_types as rt

if __name__ == "__main__":
    text = "memref<?x4xf32>"
    names = {"rt": rt, "text": text, "type": rt.parse_type(text), "run": subprocess.check_output}
    names["command"] = [sys.executable, "-m", "rt_types", "abi", text]
    names["bare"] = [sys.executable, "-c", "import xdsl.parser"]
    statements = {
        "xDSL's str(type)": "str(type)",
        "A repeated query, of text": "rt.argument_abi(text)",
        "A repeated query, of a type": "rt.argument_abi(type)",
        "A query that is not remembered": "rt.argument_abi(type, conversions=[id])",
        "A process that imports xDSL's parser": "run(bare)",
        "rt-types abi TYPE": "run(command)",
    }
    seconds = best_seconds(statements, names, rounds=7)
    *_, repeated, fresh, bare, command = seconds.values()
    record("A repeated ABI query / one that is not remembered", fresh / repeated, 10)
    record("rt-types abi TYPE / importing xDSL's parser", bare / command)
    show("ABI queries", ["", "µs"], [[name, f"{s * 1e6:,.1f}"] for name, s in seconds.items()])
