"""Writes each shipped detector's test_figures.json, from its scores in corpus.parquet."""

from pathlib import Path

from find_benchmark.run.results import read_results

from find_hf.labels import GENERATED, REAL, THRESHOLD
from find_hf.storage import Figures, resolve_model, shipped_names, write_figures

results = [one for one in read_results(Path(__file__).with_name("corpus.parquet")) if one.header.track == "raw"]
for model in map(resolve_model, shipped_names()):
    rows = {row.id: row for one in results if one.header.detector.weights_sha256 == model.sha256 for row in one.rows()}
    real, generated = ([row.score > THRESHOLD for row in rows.values() if row.label == n] for n in (REAL, GENERATED))
    counts = len(generated), generated.count(False), len(real), sum(real)
    write_figures(Figures("the test split of find-hf's corpus", *counts), model.folder)
