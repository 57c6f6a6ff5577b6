"""The chart of a run's ratios. It needs matplotlib."""

import matplotlib
from matplotlib.figure import Figure


def draw(path: str, ratios: dict[str, tuple[float, str]], machine: str) -> None:
    """Draw a bar for each workload's ratio to its fastest peer, which is named."""
    figure = Figure(figsize=(7.5, 1.2 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [ratio for ratio, _ in ratios.values()], color="#2b6cb0")
    axes.bar_label(bars, [f"{ratio:.2f}  {peer}" for ratio, peer in ratios.values()], padding=4, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.3)
    axes.set(xlabel="the fastest peer's time over gluonic's")
    axes.set_title(machine, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
