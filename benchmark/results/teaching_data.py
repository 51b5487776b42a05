"""Writes the three lists of the teaching experiment, in which StyleGAN is the new generator.

python benchmark/results/teaching_data.py TRAINING.csv CORPUS OUTPUT
"""

import sys
from pathlib import Path

import pandas as pd

TEST_PUBLISHER = "radically-straightforward"
listed, corpus, output = (Path(path).resolve() for path in sys.argv[1:])
training, test = pd.read_csv(listed), pd.read_csv(corpus / "labels.csv").query("split == 'val'")
is_new, is_tested = training.generator == "stylegan", training.group == TEST_PUBLISHER

fifty = training[is_new & ~is_tested].sample(50, random_state=0)
training[~is_new].to_csv(output / "without.csv", index=False)
fifty.to_csv(output / "fifty.csv", index=False)

test["path"] = [corpus / path for path in test.path]
test["generator"] = test.label.map({"generated": "all others"})
same = training[is_new & ~is_tested].drop(fifty.index).assign(generator="stylegan from the same publishers")
another = training[is_tested].assign(generator="stylegan from another publisher")
pd.concat([test.sample(400, random_state=0), same, another]).assign(split="test").to_csv(
    output / "test.csv", index=False
)
