"""Prints the list of images for the same-data board or for the noise experiment.

python benchmark/results/experiment_data.py CORPUS same-data > same-data.csv
python benchmark/results/experiment_data.py CORPUS noise sd1 gpt-image nano-banana > noise.csv

Both train on the repositories that have at least 25 training images, so the smaller ones need not be fetched.
"""

import sys
from pathlib import Path

import pandas as pd
from find_benchmark.corpus import MANIFEST, path_of


def spread(images: pd.DataFrame, count: int) -> pd.DataFrame:
    """Each publisher gives one image in turn, in the order of the images' hashes."""
    return images.loc[images.groupby("group").cumcount().sort_values(kind="stable").index[:count]]


folder, experiment, *families = sys.argv[1:]
corpus = pd.read_csv(MANIFEST, keep_default_na=False).sort_values("sha256")
corpus["path"] = [Path(folder).resolve() / path_of(source, "images") for source in corpus.to_dict("records")]
corpus["repository_size"] = corpus.groupby("source_repo").label.transform("size")
train = corpus.query("split == 'train' and repository_size >= 25")

if experiment == "same-data":
    parts = [*(spread(images, 2000) for _, images in train.groupby("label")), corpus.query("split == 'test'")]
else:
    parts = [spread(train[train.generator == family], 240) for family in ("", *families)]
    # Only the training split has these two families. Publishers that were not trained on stand in.
    others = corpus[corpus.generator.isin(["sd1", "sd3"]) & ~corpus.group.isin(pd.concat(parts).group)]
    test = pd.concat([corpus.query("split == 'test'"), corpus.query("split == 'val' and label == 'generated'")])
    test = pd.concat([test, others.query("repository_size >= 22")]).assign(split="test")
    parts += [spread(images, 30 if family else 200) for family, images in test.groupby("generator")]

columns = ["path", "label", "generator", "split", "group", "kind"]
pd.concat(parts).to_csv(sys.stdout, columns=columns, index=False, lineterminator="\n")
