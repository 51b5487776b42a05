"""Draws curves.png, and writes its numbers to curves.csv: how each method of same-data.sh learned, epoch by epoch.

python benchmark/results/curves.py runs/same-data
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

NAMES = {"paper": "FIND, the paper's method", "univfd": "UnivFD", "rine": "RINE", "cnnspot": "CNNSpot", "npr": "NPR"}
NAMES |= {"ferretnet": "FerretNet-S"}
LINES = {"train/epoch_loss": "Training loss", "val/loss": "Held-out loss", "val/balanced_accuracy": "Held-out accuracy"}

here, runs = Path(__file__).parent, Path(sys.argv[1])
histories = {name: pd.read_json(runs / folder / "metrics.jsonl", lines=True) for folder, name in NAMES.items()}
curves = {name: history.set_index("epoch")[list(LINES)] for name, history in histories.items()}
pd.concat(curves, names=["method"]).to_csv(here / "curves.csv", float_format="%.4f", lineterminator="\n")

figure = Figure(figsize=(10, 5.4), layout="constrained")
for axes, (name, curve) in zip(figure.subplots(2, 3, sharey=True).flat, curves.items(), strict=True):
    for (column, label), colour in zip(LINES.items(), ("#0072b2", "#d55e00", "#009e73"), strict=True):
        axes.plot(curve[column], marker=".", color=colour, label=label)
    axes.set(title=name, xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
figure.axes[0].set_ylim(bottom=0)
figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
figure.savefig(here / "curves.png", dpi=100)
