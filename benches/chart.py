"""Draws our times beside DuckDB's."""

from pathlib import Path


def draw(races: dict[str, tuple[float, float]], file: Path) -> None:
    # Imported late, since a child's peak memory starts at its parent's.
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pipelines", "font.family": "sans-serif"})
    figure, axes = pyplot.subplots(figsize=(7.5, 0.8 + 0.6 * len(races)), layout="constrained")
    for side, (name, colour) in enumerate([("pipelines", "#2563eb"), ("DuckDB", "#a3a3a3")]):
        places = [row + 0.38 * side - 0.19 for row in range(len(races))]
        bars = axes.barh(places, [race[side] for race in races.values()], 0.36, color=colour, label=name)
        axes.bar_label(bars, fmt="%.1f s", padding=3)
    axes.set_yticks(range(len(races)), list(races))
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("Seconds for the whole process; shorter is better")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(file, metadata={"Date": None, "Creator": None})
