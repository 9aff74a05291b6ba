"""Speed as a share of the copy's, by layout, beside the peers."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from .results import COPY, OURS, Record, Run, peers_of, time_of
from .summary import mean, size_name
from .targets import size_class

PANELS: dict[str, Callable[[Record], bool]] = {
    "cumsum": lambda case: case["op"] == "cumsum",
    "cumprod": lambda case: case["op"] == "cumprod",
    "elementwise ops, pooled": lambda case: case["family"] == "elementwise",
}
PEER_MARKERS = "s^vDPX*"


def share(case: Record, name: str) -> float | None:
    copy, time = time_of(case, COPY), time_of(case, name)
    return copy / time if copy and time else None


def draw(run: Run, path: Path) -> None:
    size = max(map(size_class, run.rows))
    wanted = (size, "f32", "run_into")
    cases = [c for c in run.rows if (size_class(c), c["dtype"], c["interface"]) == wanted]
    peers = sorted({peer for c in cases for peer in peers_of(c) if time_of(c, peer)})
    styles = {OURS: ("o", "black")}
    styles |= {peer: (PEER_MARKERS[k % len(PEER_MARKERS)], f"C{k}") for k, peer in enumerate(peers)}

    figure = Figure(figsize=(12, 5), layout="constrained")
    for index, (title, belongs) in enumerate(PANELS.items()):
        axes = figure.add_subplot(1, len(PANELS), index + 1)
        shown = list(filter(belongs, cases))
        layouts = sorted({case["layout"] for case in shown}, key=natural_order)
        for name, (marker, color) in styles.items():
            shares = [mean([share(c, name) for c in shown if c["layout"] == x]) for x in layouts]
            points = [value or float("nan") for value in shares]
            label = name if index == 0 else None
            axes.plot(points, range(len(layouts)), marker, color=color, label=label, alpha=0.85)
        axes.axvline(1, color="gray", linewidth=1)
        axes.set(title=title, xscale="log")
        axes.set_yticks(range(len(layouts)), layouts)
        axes.invert_yaxis()
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    figure.suptitle(f"Speed as a share of copy: {size_name(size)} f32 elements on {run.hardware}")
    figure.legend(loc="outside lower center", ncols=len(styles))
    # The same results then give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lookback"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def natural_order(layout: str) -> tuple[str, int]:
    stem = layout.rstrip("0123456789")
    return stem, int(layout[len(stem) :] or 0)
