"""The README's picture: the demo's mixture and what comes out of it."""

from pathlib import Path

import matplotlib.pyplot as plt

import unmix
from unmix._app.demo import demonstrate


def main():
    findings, _ = demonstrate(0)
    X = findings.recording.data
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
    for ax, title, signals in zip(
        axes, ("Five sensors", "unmix.ICA().fit_transform(X)"), (X, findings.model.transform(X)), strict=True
    ):
        unmix.plot.sources(signals[:750], rate=findings.recording.rate, ax=ax)
        ax.set(title=title, yticks=[], ylabel="")
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "demo.png", dpi=100)


if __name__ == "__main__":
    main()
