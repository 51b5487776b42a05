import shutil

import pytest
from helpers import picture
from hypothesis import example, given, strategies as st

from find_hf.data import open_data
from find_hf.data.spreadsheet import read_spreadsheet
from find_hf.errors import UsageError

HEADER = ["path", "label", "generator", "split", "group", "kind"]
ROWS = [
    [f"pictures/é {split}{n}.png", "fake" if name else "real", name, split, f"site{n % 2}", name or "phone"]
    for split in ("train", "test")
    for n, name in enumerate(["", "", "", "flux", "flux", "sdxl"])
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set/pictures").mkdir(parents=True)
    for seed, row in enumerate(ROWS):
        picture(seed).save(tmp_path / "set" / row[0])
    return tmp_path / "set"


def save(folder, rows=(HEADER, *ROWS), delimiter=",", encoding="utf-8", newline="\n", above=""):
    (folder / "labels.csv").write_text(above + "".join(delimiter.join(r) + "\n" for r in rows), encoding, None, newline)
    return folder / "labels.csv"


def test_real_images_are_in_every_test_subset_and_once_in_training(folder):
    data = open_data(save(folder))
    tests = data.subsets("test")
    assert {name: list(s.counts().values()) for name, s in tests.items()} == {"flux": [3, 2], "sdxl": [3, 1]}
    for subset in tests.values():
        assert [row["id"] for row in subset if row["label"] == 0] == [row[0] for row in ROWS[6:9]]
        assert list(subset.shared) == list(subset.labels == 0) and list(subset.digests[:3]) == list(
            tests["flux"].digests[:3]
        )
    training = data.load("train")
    assert [row["id"] for row in training] == [row[0] for row in ROWS[:6]]
    assert [*zip(training.generators, training.groups, training.kinds, strict=True)] == [
        (row[2], *row[4:]) for row in ROWS[:6]
    ]
    assert list(training.select([5, 0]).kinds) == ["sdxl", "phone"]
    assert data.load("train", ["sdxl"]).counts() == {"real": 3, "generated": 1}


@pytest.mark.parametrize(
    "form",
    [
        {"encoding": "utf-8-sig", "newline": "\r\n"},
        {"encoding": "cp1252", "delimiter": ";", "above": "sep=;\n"},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"delimiter": ", ", "newline": "\r", "above": "My images,,\n\n"},
        {"rows": [[name.title() for name in HEADER], [""] * 6, *([r[0].replace("/", "\\"), *r[1:]] for r in ROWS)]},
        {"rows": [HEADER, *ROWS, HEADER, ROWS[0]]},
    ],
)
def test_as_spreadsheets_save_it(folder, form):
    clean = open_data(save(folder)).load("train").revision
    assert open_data(save(folder, **form)).load("train").revision == clean


@example(["\u043ea.png", "2.png"])
@given(st.lists(st.text(st.characters(categories=["L"]), min_size=1, max_size=6), min_size=1, max_size=3))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, names):
    path = save(tmp_path_factory.mktemp("names"), [HEADER[:2], *([name, "real"] for name in names)])
    assert [row["path"] for _, row in read_spreadsheet(path, HEADER[:2])] == names


def test_content_id_follows_labels_and_contents_alone(folder, tmp_path):
    first = open_data(save(folder)).load("train")
    for number, row in enumerate(ROWS):
        shutil.copy(folder / row[0], tmp_path / f"{99 - number}.png")
    moved = [[f"../{99 - n}.png" if n % 2 else str(tmp_path / f"{99 - n}.png"), *r[1:]] for n, r in enumerate(ROWS)]
    second = open_data(save(folder, [HEADER, *moved[::-1]])).load("train")
    assert second.content_id == first.content_id and second.revision != first.revision
    assert all(row["id"].startswith("../") for row in second)
    moved[0][0], moved[3][0] = moved[3][0], moved[0][0]
    assert open_data(save(folder, [HEADER, *moved])).load("train").content_id != first.content_id
    picture(77).save(folder / ROWS[0][0])
    assert open_data(save(folder)).load("train").content_id != first.content_id


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["file", "label"], ROWS[0][:2]], "no column called path.*--column"),
        ([HEADER, [ROWS[0][0], "1"]], "line 2 .* '1' is not a class.*--labels"),
        ([HEADER, ROWS[0], ["gone.png", "real"]], "line 3 .* no file 'gone.png'"),
        ([HEADER, ROWS[0], [ROWS[0][0], "fake"]], "both as real and as generated"),
        ([HEADER, [*ROWS[0][:3], "fold2"]], "'fold2' is not train, val or test"),
        ([HEADER, [*ROWS[0][:4], '"open'], ROWS[1]], "stray quotation mark"),
        ([HEADER], "lists no images"),
    ],
)
def test_unclear_rows_are_named(folder, rows, message):
    with pytest.raises(UsageError, match=message):
        open_data(save(folder, rows))


def test_options_map_columns_and_numbers(folder):
    path = save(folder, [["File Name", "y"], *([row[0], "0.0" if row[2] else "1"] for row in ROWS[:5])])
    images = open_data(path, columns={"path": "file_name", "label": "y"}, labels={1: "real", 0: "fake"}).load("test")
    assert list(images.labels) == [0, 0, 0, 1, 1] and set(images.generators) == {"set"}
