"""Draw docs/images/speed.png from the table of real data sets in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| (\w[\w -]*) \|.*\| (>? ?)([\d,.]+)× \|$", re.MULTILINE)


def main() -> None:
    groups: dict[str, list[float]] = {}
    for group, bound, ratio in ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8")):
        if not bound:  # Where the peer did not finish, there is no ratio to draw.
            groups.setdefault(group, []).append(float(ratio.replace(",", "")))
    figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
    for line, ratios in enumerate(groups.values()):
        ax.plot(ratios, [line] * len(ratios), "o", color="tab:blue", alpha=0.7)
    ax.axvline(1, color="black", linewidth=1)
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    ax.set(xscale="log", xlabel="times sooner than the fastest peer; a dot for each task")
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.set_yticks(range(len(groups)), list(groups))
    ax.invert_yaxis()
    ax.grid(axis="x", alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
