"""Score files in the shape of the corpus: families of generators that share one pool of real pictures."""

import numpy as np
from find_benchmark.run.header import DetectorInfo, Header, digest
from find_benchmark.run.image_scores import ImageScore
from find_benchmark.run.score_files import write_result

FAMILIES = {"dalle": 60, "flux": 30, "midjourney": 2}
KINDS = {"phone": 50, "portrait": 20, "scan": 10}
CONTROL = "control: format and size only"


def draw(folder, name, skill, *, track="raw", families=FAMILIES, kinds=KINDS, failing=(), data="corpus", **detector):
    """Store a detector whose classes lie `skill` deviations apart, and return its score for each image's id.

    Detectors mostly agree on which images are hard. Images whose id starts with one of `failing` get no score.
    """
    kind = "control" if name == CONTROL else "model"
    who = DetectorInfo(**{"name": name, "kind": kind, "weights_sha256": digest([name, skill])} | detector)

    def images(source, count, label):
        noise = [np.random.default_rng(int(digest(seed), 16)).normal(size=count) for seed in (source, [source, name])]
        margins = skill * (label - 0.5) + 0.95 * noise[0] + 0.3 * noise[1]
        for number, score in enumerate(1 / (1 + np.exp(-margins))):
            id = f"{source}/{number}.jpg"
            outcome = {"error": "damaged"} if id.startswith(tuple(failing)) else {"score": score}
            yield ImageScore(id=id, content=digest(id), label=label, kind=source, shared=not label, **outcome)

    real = [row for source, count in kinds.items() for row in images(source, count, 0)]
    scores = {}
    for family, count in families.items():
        rows = [*images(family, count, 1), *real]
        hashes = {"data_id": digest([data, families]), "subset_id": family, "data_revision": family}
        header = Header(
            detector=who,
            data=data,
            test_subset=family,
            track=track,
            images=len(rows),
            precision="fp32",
            hardware="any",
            **hashes,
        )
        write_result(folder / header.file_name(header.key), header, (row.line() for row in rows))
        scores |= {row.id: row.score for row in rows}
    return scores
