"""What `rt-types opt` tells of the passes that it runs."""

import re

from kernels import doubling

from rt_types.lowering.passes import ALL_PASSES

SOURCE = doubling("memref<?x?xf32>")
OPTIONAL = ("rt-allow-fastmath", "rt-results-to-outs", "rt-guard-exports")
NAMES = ["cse", *(kind.name for kind in ALL_PASSES if kind.name not in OPTIONAL)]


def test_it_prints_the_module_after_each_pass(command):
    done = command("opt", "-p", "cse,rt-lower", "--print-after-all", input=SOURCE)
    _, *parts = re.split(r"// -----// IR Dump After \w+ \(([\w-]+)\) //----- //\n", done.stderr)
    assert parts[::2] == NAMES
    assert parts[1].strip() == command("opt", "-p", "cse", input=SOURCE).stdout.strip()
    assert parts[-1].strip() == done.stdout.strip()


def test_it_times_each_pass(command):
    done = command("opt", "-p", "cse,rt-lower", "--timing", input=SOURCE)
    rows = re.findall(r"[\d.]+ \( *([\d.]+)%\)  (\S+)", done.stderr)
    assert [name for _, name in rows] == ["Parser", *NAMES, "Output", "Total"]
    assert abs(sum(float(share) for share, _ in rows[:-1]) - 100) < 0.06 * len(rows)
    assert done.stdout == command("opt", "-p", "cse,rt-lower", input=SOURCE).stdout
