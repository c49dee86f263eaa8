"""One picture of the ratios that the benchmarks recorded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from timing import Ratio

MET, MISSED, UNTARGETED = "#1b7837", "#c51b2d", "#666666"
TICKS = (0.25, 0.5, 1, 2, 4, 16, 64, 256)


def draw(rows: Mapping[str, Sequence[Ratio]], path: Path) -> None:
    """A row for each comparison, and a dot for each of its cases."""
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "rt-types", "font.size": 9}
    figure, axes = plt.subplots(figsize=(8.5, 1 + 0.3 * len(rows)), layout="constrained")
    for row, cases in enumerate(rows.values()):
        colours = [MET if x.is_met else MISSED if x.target else UNTARGETED for x in cases]
        axes.scatter([x.speed for x in cases], [row] * len(cases), 22, colours, alpha=0.7, lw=0)
        if target := cases[0].target:
            axes.vlines(target, row - 0.35, row + 0.35, "black", lw=1.2)
    axes.axvspan(0, 1, color="#000000", alpha=0.05, lw=0)
    axes.set_xscale("log")
    speeds = [ratio.speed for cases in rows.values() for ratio in cases]
    axes.set_xticks(TICKS, [f"{tick}×" for tick in TICKS])
    axes.set_xlim(min(speeds) / 1.2, max(speeds) * 1.2)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("Our speed over the other's. A bar is a target, and a red dot misses it.")
    axes.minorticks_off()
    axes.grid(color="#e4e4e4")
    axes.set_axisbelow(True)
    figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
