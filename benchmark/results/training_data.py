"""Prints the list of what the shipped detectors learn from: training images of the corpus and of the sample.

python benchmark/results/training_data.py CORPUS SAMPLE MOST > training.csv

MOST limits the images of one generator, or of one kind of real picture, from one publisher. More publishers help more
than more images of one.
"""

import sys
from pathlib import Path

import pandas as pd
from find_benchmark.sample import MANIFEST

# Three times as many are taken of the newest generators, and of the real pictures that are most often flagged.
HARD = "nano-banana|gpt-image-2|grok|midjourney-6|stylegan|anime|video|interior|old_photo|graphic|screenshot|scan"

corpus_folder, sample_folder = (Path(folder).resolve() for folder in sys.argv[1:3])
most = int(sys.argv[3])
corpus = pd.read_csv(corpus_folder / "labels.csv", keep_default_na=False).query("split == 'train'").sort_values("path")
corpus["path"] = corpus_folder / corpus.path

sample = pd.read_csv(MANIFEST, keep_default_na=False).query("~path.str.contains('/val/')").sort_values("sha256")
sample["generator"] = sample.generator.where(sample.label == "generated", "")
sample["group"] = sample.generator.where(sample.label == "generated", sample.origin)
sample["kind"] = sample.generator.where(sample.label == "generated", "sample")
# One folder of the sample counts as a publisher's kind, since all its ImageNet photographs have one origin.
folders = sample.path.str.rpartition("/")[0]
sample["path"] = sample_folder / sample.path

is_kept = corpus.groupby(["group", "kind"]).cumcount() < most * (1 + 2 * corpus.kind.str.match(HARD))
chosen = pd.concat([corpus[is_kept], sample.groupby(folders).head(2 * most)])
chosen.to_csv(sys.stdout, columns=["path", "label", "generator", "group", "kind"], index=False, lineterminator="\n")
