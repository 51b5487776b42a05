"""What the tables print, in each format."""

import csv
import io
import json
import re
import shutil
import subprocess
from itertools import product
from statistics import mean

import pytest
from drawn_scores import CONTROL, draw
from find_benchmark.analysis import cells
from find_benchmark.report.measured import TABLES
from markdown_it import MarkdownIt
from sklearn.metrics import roc_auc_score
from stored import store

from find_hf.data.names import GENIMAGE

NASTY = "=1+1 <img src=x onerror=alert(1)> | [a](http://b) **c** `d` $e$ \\input{f} 5% _g_ &amp;"


@pytest.fixture
def table(cli, tmp_path):
    def render(format="markdown", *options):
        done = cli("find-bench", "table", tmp_path, "--format", format, *options)
        assert done.code == 0, done.err
        return done.out

    return render


def rows_of(markdown):
    """The rows of all tables, each as a mapping from its headings."""
    found = []
    for grid in re.findall(r"(?:^\|.*\n)+", markdown, re.MULTILINE):
        head, _, *body = ([cell.strip() for cell in line.strip("|").split("|")] for line in grid.splitlines())
        found += [dict(zip(head, row, strict=True)) for row in body]
    return found


@pytest.mark.parametrize("official", [True, False])
def test_only_official_results_stand_beside_published_ones(tmp_path, table, official):
    for train in GENIMAGE:
        for test in GENIMAGE:
            store(tmp_path, "find", 9, train=train, test=test, size=10, official=official)
    measured, published = table().split("## Published in the FIND paper")
    assert ("88.35" in measured, "+1.65" in measured, "not GenImage scores" not in measured) == (official,) * 3
    assert "88.35" in published and measured.count("Beside the paper") == official


def test_one_finished_model_leaves_genimage_official(tmp_path, table):
    for test in GENIMAGE:
        store(tmp_path, "a", 9, test=test, size=10, official=True)
        store(tmp_path, "trained on little", 9, test=test, size=10, official=False)
    assert "This is official GenImage." in table() and "not GenImage" not in table()


def test_names_stay_text(tmp_path, table):
    store(tmp_path, NASTY, 15, track="fakes-jpeg96")
    (row,) = csv.DictReader(io.StringIO(table("csv")))
    assert (row["detector"], float(row["accuracy"]), row["leaky"]) == (f"'{NASTY}", 75, "True")
    assert json.loads(table("json"))["measured"][0]["detector"] == NASTY
    spans = [token.children for token in MarkdownIt().enable("table").parse(table()) if "onerror" in token.content]
    assert spans and all([(child.type, child.content) for child in span] == [("text", NASTY)] for span in spans)
    assert r"\$e\$ \textbackslash{}input\{f\} 5\% \_g\_ \&amp;" in table("latex") and "(leaky)" in table("latex")


def test_pooled_figures_count_a_shared_image_once(tmp_path, table):
    scores = draw(tmp_path, "a", 2)
    real = {id: score for id, score in scores.items() if id.split("/")[0] in ("phone", "portrait", "scan")}
    records = {row["over"]: row for row in csv.DictReader(io.StringIO(table("csv", "--means")))}
    auc = roc_auc_score([id not in real for id in scores], list(scores.values()))
    assert float(records["images"]["auc"]) == pytest.approx(100 * auc, abs=1e-3)
    for over, prefix in (("images", ""), ("kind portrait", "portrait")):
        passed = mean(float(score <= 0.5) for id, score in real.items() if id.startswith(prefix))
        assert float(records[over]["real_accuracy"]) == pytest.approx(100 * passed, abs=1e-3)
    by_cell = [float(row["auc"]) for row in csv.DictReader(io.StringIO(table("csv")))]
    assert float(records["subsets"]["auc"]) == pytest.approx(mean(by_cell), abs=1e-3)
    assert "172 test images: 92 generated and 80 real" in table()


def test_none_flagged_still_has_an_interval(tmp_path, table):
    draw(tmp_path, "a", 30)
    (row,) = rows_of(table("markdown", "--table=kinds"))
    assert (row["scan"], row["All"]) == ("0.0 [0.0, 27.8]", "0.0 [0.0, 4.6]")


def test_unscored_images_are_counted_and_many_leave_no_figure(tmp_path, table):
    draw(tmp_path, "a few", 2, failing=["phone/0.", "dalle/0."])
    draw(tmp_path, "many", 2, failing=["flux/1", "scan"])
    rows = rows_of(table().partition("## Published")[0])
    assert {(row["Detector"], row["Unscored"]) for row in rows} == {("a few", "2"), ("many", "21")}
    few, many = rows_of(table("markdown", "--table=generators", "--metric=auc"))[:2]
    few, many = (few, many) if few["Detector"] == "a few" else (many, few)
    assert "–" not in few.values() and [name for name in many if many[name] == "–"] == ["flux", "Mean"]
    assert {row["Detector"]: row["scan"] == "–" for row in rows if "scan" in row} == {"a few": False, "many": True}
    empty = [(row["detector"], row["test_subset"]) for row in json.loads(table("json"))["measured"] if not row["auc"]]
    assert empty == [("many", "flux")]


def test_the_ranking_claims_only_real_gaps(tmp_path, table):
    for name, skill in {"weak": 0.2, "strong": 2.5, "nearly as strong": 2.49, CONTROL: 9}.items():
        draw(tmp_path, name, skill, train_data="GenImage", train_generators=("sd14", "adm"))
    rows = rows_of(table("markdown", "--table=ranking"))
    assert [(row["Rank"], row["Clearly ahead of"]) for row in rows] == [
        ("1", "rank 3"),
        ("2", "rank 3"),
        ("3", "–"),
        ("–", "–"),
    ]
    assert [row["Detector"] for row in rows[2:]] == ["weak", CONTROL] and rows[0]["Trained on"] == "GenImage: sd14, adm"


def test_compare_takes_printed_names_and_parts(tmp_path, cli):
    for seed in (0, 1):
        store(tmp_path, "find", 15, train="sd14", seed=seed)
    store(tmp_path, "find_rn50 [x]", 10, train="sd14")
    for names in (["find, 2 seeds", "RN50"], ["find", r"find_rn50 \[x\]"]):
        assert "+25.0 [" in cli("find-bench", "compare", tmp_path, *names).out
    for name, message in (("fin", "several names"), ("other", "No detector")):
        done = cli("find-bench", "compare", tmp_path, name, "rn50")
        assert done.code == 2 and message in done.err


def test_resamples_are_cached_by_content(tmp_path, table, monkeypatch):
    draw(tmp_path, "a", 1.234, kinds={"phone": 200})
    first = table()
    computed = []
    monkeypatch.setattr(cells, "replicates", lambda *arrays, real=cells.replicates: computed.append(1) or real(*arrays))
    assert table() == first and not computed
    shutil.rmtree(tmp_path / "scores")
    draw(tmp_path, "a", 2.345, kinds={"phone": 200}, weights_sha256="")
    assert table() != first and len(computed) == 4


def test_csv_keeps_its_columns(tmp_path, table):
    store(tmp_path, "a", 15)
    metrics = "accuracy real_accuracy generated_accuracy balanced_accuracy average_precision auc detection_at_1pct"
    metrics += " detection_at_5pct calibration_error"
    assert table("csv").partition("\n")[0] == (
        "detector,kind,recipe,train_subset,train_track,seed,test_subset,track,leaky,"
        + "".join(f"{name},{name}_low,{name}_high," for name in metrics.split())
        + "real,generated,unscored,data,data_revision,official,max_test_samples,precision,hardware,"
        "reconstruction_model,weights_sha256,test_part,caught,caught_low,caught_high,flagged,flagged_low,flagged_high"
    )


def test_the_page_says_how_to_join_its_board(tmp_path, table):
    for track in ("raw", "resaved"):
        store(tmp_path, "a", 15, track=track, test_part=400)
    commands = re.findall(r"find-bench (run|import) .*?(--test-part[^<\n]*)", table("html"))
    assert commands == [
        ("run", "--test-part=400 --track=raw --track=resaved --trained-on=TRAINING_DATA"),
        ("import", "--test-part=400 --track=raw --trained-on=TRAINING_DATA"),
    ]


@pytest.fixture
def latex(tmp_path, table):
    for name, skill in {"strong": 3, NASTY: 1, CONTROL: 9}.items():
        for track in ("raw", "resaved"):
            draw(tmp_path, name, skill, track=track)
    return lambda *options: table("latex", *options)


def test_latex_gives_one_table_with_the_best_in_bold(latex):
    text = latex("--table=generators", "--metric=flagged", "--label=tab:mine", "--no-intervals")
    assert text.count(r"\begin{table}") == latex().count(r"\begin{table}") == 1 and r"\label{tab:mine}" in text
    assert "dalle & flux & midjourney & Mean" in text and "scriptsize" not in text
    assert [line.partition(" &")[0] for line in text.splitlines() if "textbf" in line] == ["strong"]


@pytest.mark.parametrize("key", ["summary", "ranking", "generators", "kinds", "metrics", "detectors"])
def test_latex_says_what_each_detector_trained_on(tmp_path, table, key):
    draw(tmp_path, "old", 1, train_data="ProGAN & LSUN")
    draw(tmp_path, "unknown", 2)
    text = table("latex", f"--table={key}")
    rows = {name: next(line for line in text.splitlines() if f"{name} & " in line) for name in ("old", "unknown")}
    assert text.count("Trained on") == 1 and r"& ProGAN \& LSUN " in rows["old"] and "& not stated " in rows["unknown"]


def test_each_table_is_printed_or_explained(tmp_path, cli):
    store(tmp_path, "a", 10)
    done = cli("find-bench", "table", tmp_path, *(f"--table={key}" for key in TABLES))
    assert done.code == 0 and re.findall(r"no table '(\w+)'\. \w", done.err) == ["paper", "kinds", "tracks", "matrices"]
    draw(tmp_path / "alone", CONTROL, 1)
    assert "no detector but the control" in cli("find-bench", "table", tmp_path / "alone", "--table=summary").err


@pytest.mark.parametrize(("trained", "reason"), [(["sd14"], "not the whole 8 × 8"), (GENIMAGE, "the recipe paper")])
def test_official_results_that_are_not_the_papers_say_why(tmp_path, cli, trained, reason):
    for train, test in product(trained, GENIMAGE):
        store(tmp_path, "find", 10, train=train, test=test, track="matched", official=True)
    done = cli("find-bench", "table", tmp_path, "--table=paper")
    assert done.code == 2 and reason in done.err


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(latex, tmp_path):
    tables = latex("--table=ranking", "--table=summary", "--table=generators", "--table=detectors")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}\n", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, input=b"", capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metric=f1"], "no metric 'f1'"),
        (["--track=blur3"], "There are: raw"),
        (["--board=2"], "1. Measured on set"),
        (["--table=kinds"], "no table 'kinds'. It needs data that names each real picture's kind"),
        (["--table=paper"], "tested on sd14: the test images are not all of official GenImage's"),
        (["--table=tracks", "--format=latex"], "Add some with run --track"),
        (["--table=matrices", "--table=kinds"], "trained on each of several subsets"),
        (["--metric=auc", "--metric=caught"], "takes one --metric, not auc and caught"),
        (["--track=raw", "--track=matched"], "takes one --track"),
        (["--means"], "needs --format csv"),
        (["--format=latex", "--label=}"], "only letters"),
    ],
)
def test_a_wrong_choice_is_explained(tmp_path, cli, options, message):
    store(tmp_path, "a", 10)
    done = cli("find-bench", "table", tmp_path, *options)
    assert done.code == 2 and message in done.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: text.rindex("{")], "19 of its 20 scores"),
        (lambda text: text[:-9], "is not a score"),
        (lambda text: "", "not a score file"),
        (lambda text: text.replace('"format_version":', '"format_version":9'), "Upgrade find-hf"),
    ],
)
def test_a_damaged_score_file_is_an_error(tmp_path, cli, change, message):
    path = store(tmp_path, "a", 10).path
    path.write_text(change(path.read_text()))
    done = cli("find-bench", "table", tmp_path)
    assert done.code == 2 and message in done.err
