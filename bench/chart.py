"""Draws the rows that `bench/vision.py --json` wrote. Needs matplotlib."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from matplotlib import pyplot

TITLES = {"resnet50": "ResNet-50", "mobilenet_v2": "MobileNetV2", "vit": "ViT-B/16", "bert": "BERT-base"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file to write")
    args = parser.parse_args()
    rows = json.loads(args.rows.read_text())

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ort_cl"})
    figure, axes = pyplot.subplots(figsize=(7, 0.8 + 0.27 * len(rows)), layout="constrained")
    labels = [f"{TITLES[row['model']]} {row['precision']}, batch {row['batch']}" for row in rows]
    axes.bar_label(axes.barh(labels, [row["ratio"] for row in rows]), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.set_xlabel("ort_cl's time over PyTorch's best; shorter is faster")
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(args.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
