"""Score files with known contents."""

from find_benchmark.run.header import DetectorInfo, Header, digest
from find_benchmark.run.image_scores import ImageScore
from find_benchmark.run.score_files import write_result

from find_hf.methods import get_method

PAPER = get_method("find").recipe("paper").model_dump(mode="json")


def store(folder, name, right, *, train="", seed=0, test="sd14", track="raw", size=20, **fields):
    """A result in which the first `right` of `size` images, real and generated in turn, get the right verdict."""
    detector = DetectorInfo(
        name=name,
        kind="method" if train else "model",
        weights_sha256=digest([name, train, seed]),
        train_subset=train,
        train_track="raw",
        seed=seed,
        training_record={"method": "find", "recipe": PAPER} if train else None,
    )
    defaults = {"data": "set", "data_revision": test, "precision": "fp32", "hardware": "any"}
    fields = defaults | fields
    fields = {"data_id": fields["data"], "subset_id": fields["data_revision"]} | fields
    header = Header(detector=detector, test_subset=test, track=track, images=size, **fields)
    rows = (ImageScore(id=f"{n}.png", label=n % 2, score=0.9 if n % 2 == (n < right) else 0.1) for n in range(size))
    return write_result(folder / header.file_name(header.key), header, (row.line() for row in rows))
