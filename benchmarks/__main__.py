"""Runs every benchmark, sums up the ratios, and draws them: `python benchmarks [CHART.svg]`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from chart import draw
from timing import RECORD, Ratio, show

COMMANDS = (
    "calls", "queries", "first_result", "compute 1", "compute 2", "packing", "parallel", "relayout",
    "loops", "fusion", "tasks", "handlers", "compiling", "models", "bridges",
)  # fmt: skip


def run_all() -> dict[str, list[Ratio]]:
    """The cases of each comparison. Each benchmark has its own process, since some pin theirs."""
    with tempfile.NamedTemporaryFile("r") as record:
        for name, *arguments in map(str.split, COMMANDS):
            command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]
            subprocess.run(command, env=os.environ | {RECORD: record.name}, check=True)
        comparisons: dict[str, list[Ratio]] = {}
        for ratio in (Ratio(*json.loads(line)) for line in record):
            comparisons.setdefault(ratio.name, []).append(ratio)
        return comparisons


def summary(name: str, cases: list[Ratio]) -> list[str]:
    speeds, target = [case.speed for case in cases], cases[0].target
    figures = (f"{x:.2f}" for x in (min(speeds), geometric_mean(speeds), max(speeds)))
    met = sum(case.is_met for case in cases)
    return [name, *figures, *([f"{target:.2f}", f"{met} of {len(cases)}"] if target else [])]


if __name__ == "__main__":
    comparisons = run_all()
    rows = [summary(name, cases) for name, cases in comparisons.items()]
    show(
        "Our speed over the other's", ["", "worst", "geometric mean", "best", "target", "met"], rows
    )
    for path in sys.argv[1:]:
        draw(comparisons, Path(path))
