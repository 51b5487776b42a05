"""The paper's tables: in a section of their own, and beside those measurements that repeat them."""

from collections.abc import Iterator

from ..analysis.boards import Board
from ..analysis.published import GENIMAGE, PUBLISHED, published_row, trained_as_published
from .document import MISSING, Section, Table, Value, number, percent
from .focus import Focus
from .grid import name_value, unscored_value, with_unscored

PAPERS_SETTING = "The paper's figures can stand only beside the same experiment."


def unlike_the_paper(board: Board) -> str:
    """Why a board would have no row beside the paper's."""
    other_training = "none of the paper's methods trained on whole subsets with the recipe paper and was tested on raw"
    return _other_protocol(board) or other_training


def _other_protocol(board: Board) -> str | None:
    if not board.official:
        return "the test images are not all of official GenImage's"
    if not board.complete or set(board.train_subsets) != set(GENIMAGE):
        return "it is not the whole 8 × 8 matrix, which run --method NAME --protocol matrix makes"
    return None


def beside_the_paper(focus: Focus) -> Iterator[Table]:
    """Only the paper's own recipe and protocol: the whole 8 × 8 matrix on official GenImage's raw files."""
    if _other_protocol(board := focus.board):
        return
    rows = []
    for measurement in board.measurements:
        comparable = measurement.track == "raw" and all(
            trained_as_published(cell.header.detector) for cell in measurement.cells
        )
        if comparable and (paper := published_row(measurement.detector.training_record or {})):
            parts = [*(measurement.only(test_subset=name) for name in GENIMAGE), measurement]
            ours, theirs = [percent(part.figure("accuracy")) for part in parts], [*paper["accuracy"], paper["mean"]]
            gaps = [
                MISSING if a.number is None else number(a.number - b, "+.2f") for a, b in zip(ours, theirs, strict=True)
            ]
            rows += [
                [name_value([measurement]), Value("measured"), *ours, unscored_value(measurement)],
                [Value(paper["name"]), Value("published"), *map(number, theirs), MISSING],
                [name_value([measurement]), Value("difference"), *gaps, MISSING],
            ]
    if rows:
        yield with_unscored(Table("Beside the paper", ["Detector", "Source", *GENIMAGE, "Mean"], rows, key="paper"))


def accuracy_table(key: str, title: str) -> Table:
    rows = [[Value(row["name"]), *map(number, [*row["accuracy"], row["mean"]])] for row in PUBLISHED[key]]
    return Table(title, ["Published", *GENIMAGE, "Mean"], rows)


def published_section() -> Section:
    times = ("reconstruction", "classification", "total", "images_per_second")
    speed = Table(
        "Published Table 2: time for one image on an A100",
        ["Published", "Reconstruction, ms", "Classification, ms", "Total, ms", "Images/s"],
        [[Value(row["name"]), *(number(row[key], ".1f") for key in times)] for row in PUBLISHED["table2"]],
    )
    return Section(
        "Published in the FIND paper, not measured here",
        "From arXiv 2603.14220. Accuracy is the mean of the 8 × 8 matrix on the raw files of full GenImage. "
        "It cannot be compared with another protocol or other data.",
        [
            accuracy_table("table1", "Published Table 1: accuracy"),
            speed,
            accuracy_table("table3", "Published Table 3: kinds of noise"),
        ],
    )
