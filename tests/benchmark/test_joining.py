"""The page, for someone who is sent nothing else."""

import csv
import html
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from drawn_scores import CONTROL, draw
from running import Bench, write_pool

ROOT = Path(__file__).parents[2]


def printed(cli, *arguments):
    done = cli("find-bench", *arguments)
    assert done.code == 0, done.err
    return done.out


@pytest.mark.parametrize(
    "options", [[], ["--test-on", "flux", "--test-part=8", "--track", "raw", "jpeg30", "--trained-on=sdxl"]]
)
def test_its_commands_join_that_very_board(cli, tmp_path, monkeypatch, options):
    bench, data = Bench(cli, tmp_path), write_pool(tmp_path / "the author's set")
    bench(data, *options)
    monkeypatch.chdir(tmp_path)
    page = printed(cli, "table", bench.out, "--format=html")
    lines = [line for block in re.findall("<pre>(.*?)</pre>", page, re.DOTALL) for line in block.splitlines()]
    run, enter, table = (shlex.split(html.unescape(line))[1:] for line in lines)
    rows = ((row["path"], 0.1 + 0.8 * bool(row["generator"])) for row in csv.DictReader(data.read_text().splitlines()))
    with open("SCORES.csv", "w", newline="") as file:
        csv.writer(file).writerows([("path", "score"), *rows])
    for command, name in ((run, "scored"), (enter, "entered")):
        own = {"MODEL": f"{bench.file}:load", "NAME": name, command[command.index("--data") + 1]: data}
        printed(cli, *(own.get(word, word) for word in command))
    joined = printed(cli, *table[: table.index("--format")], "--table=ranking")
    assert joined.count("\n## ") == 0 and joined.count("| scored |") == joined.count("| mine (version 1) |") > 0
    assert joined.count("| entered (imported) |") == 1


def test_it_says_what_our_data_is_and_which_detectors_are_ours(cli):
    page = html.unescape(
        printed(cli, "table", ROOT / "benchmark/results/rivals.parquet", "--format=html", "--package=git+file:///x y")
    )
    assert "None of their publishers is in its train split" in page and "also makes default" in page
    assert "find-bench corpus corpus --split val" in page and "--data corpus/labels.csv" in page
    assert "pip install 'git+file:///x y'" in page and "find-bench table rivals.parquet mine" in page


def test_each_track_is_ranked_and_the_csv_has_what_the_page_shows(cli, tmp_path):
    for name, skills in {"a": (3, 0.2), "b": (2.99, 2), CONTROL: (9, 0)}.items():
        for track, skill in zip(("raw", "jpeg30"), skills, strict=True):
            draw(tmp_path, name, skill, track=track, weights_sha256=name)
    raw, damaged = printed(cli, "table", tmp_path, "--table=ranking").split("### ")[1:]
    assert "| none |" in raw and re.search(r"\| 1 \| b \|[^|]*\| rank 2 \|", damaged)
    means = csv.DictReader(io.StringIO(printed(cli, "table", tmp_path, "--format=csv", "--means")))
    rows = {row["detector"]: row for row in means if (row["track"], row["over"]) == ("jpeg30", "images")}
    assert [rows[name]["rank"] for name in ("b", "a", CONTROL)] == ["1", "2", ""]
    shown = [[float(rows["b"][name + end]) for end in ("", "_low", "_high")] for name in ("caught", "flagged")]
    assert " | ".join("{:.1f} [{:.1f}, {:.1f}]".format(*figures) for figures in shown) in damaged


def test_parts_of_one_data_set_can_be_told_apart(cli, tmp_path):
    bench, data = Bench(cli, tmp_path), write_pool(tmp_path / "set")
    for size in (8, 12):
        bench(data, f"--test-part={size}")
    assert len(set(re.findall("^## .*", printed(cli, "table", bench.out, "--table=summary"), re.MULTILINE))) == 2
    for options in ([], ["--means"]):
        rows = csv.DictReader(io.StringIO(printed(cli, "table", bench.out, "--format=csv", *options)))
        assert {row["test_part"] for row in rows} == {"8", "12"}


def test_a_new_detector_changes_no_figure_of_version_1(cli, tmp_path):
    def figures():
        records = json.loads(printed(cli, "table", bench.out, "--format=json"))["means"]
        compared = printed(cli, "compare", bench.out, "model", "other")
        own = (row for row in records if row["detector"] in ("model", "other"))
        numbers = {row["detector"]: [value for value in row.values() if isinstance(value, float)] for row in own}
        return numbers, re.findall(r"^\|.*", compared, re.MULTILINE)

    bench, specimens = Bench(cli, tmp_path), ROOT / "tests/formats/v1"
    (old,) = shutil.copytree(specimens / "scores/model", bench.out / "scores/model").iterdir()
    header, *rows = map(json.loads, old.read_text().splitlines())
    header["entrant"] |= {"detector": "other", "weights_sha256": "0"}
    rows = [row | {"score": (3 * number % 8 + 0.5) / 8} for number, row in enumerate(rows)]
    old.with_name("other.jsonl").write_text("".join(json.dumps(line) + "\n" for line in [header, *rows]))
    before = figures()
    bench(specimens / "data")
    assert figures() == before and "mine" in printed(cli, "compare", bench.out, "mine", "other")
