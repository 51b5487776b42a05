"""Draws tradeoff.png: the AUC of each detector in rivals.parquet, on `raw`, against its speed in a timing of speed.sh.

python benchmark/results/tradeoff.py benchmark/results/speed/avx2.json
"""

import json
import sys
from pathlib import Path
from statistics import median

from find_benchmark.run.results import read_results
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from find_hf.storage import shipped_names

here, record = Path(__file__).parent, json.loads(Path(sys.argv[1]).read_text())
stock, *timed = record["interfaces"]
results = [one for one in read_results(here / "rivals.parquet") if one.header.track == "raw"]
figure = Figure(figsize=(6.4, 4), layout="constrained")
axes = figure.subplots()
for name in sorted({one.header.detector.name for one in results if one.header.detector.kind != "control"}):
    (rates,) = (row["rates"] for row in timed if row["name"].removeprefix("released:").startswith(name.lower()))
    images = {
        row.id: (row.label, row.score) for one in results if one.header.detector.name == name for row in one.rows()
    }
    speed = median(rates["score_many"]) / median(stock["rates"]["pipeline"])
    point, is_ours = (speed, 100 * roc_auc_score(*zip(*images.values(), strict=True))), name in shipped_names()
    axes.plot(*point, "o" if is_ours else "s", color="#0072b2" if is_ours else "#d55e00")
    axes.annotate(name, point, xytext=(7, -12 if name == "RINE" else 2), textcoords="offset points")
axes.axhline(50, color="grey", linestyle=":")
axes.set(xscale="log", xlabel="Speed from files, times the stock ViT-B/16 pipeline", ylabel="AUC in %", ylim=(20, 105))
axes.set_xticks(ticks := [0.2, 0.5, 1, 2, 5, 10], map(str, ticks))
axes.set_title(record["setup"], fontsize=9)
figure.savefig(here / "tradeoff.png", dpi=110)
