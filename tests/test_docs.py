"""The docs' figures and the model card follow from the stored results."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from find_benchmark.report.markdown import markdown_tables
from find_benchmark.run.results import read_results
from find_benchmark.speed.tables import speed_tables
from helpers import python
from loopback_hub import TOKEN
from sklearn.metrics import roc_curve

ROOT = Path(__file__).parents[1]


def text_of(page):
    return re.sub(r"<!--.*?-->", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)


def commands(page, names):
    """The arguments of the page's commands that read stored results."""
    lines = text_of(page).replace("\\\n", "")
    calls = re.findall(rf"^find-bench ((?:{names}) benchmark/results/[^>\n]*)", lines, re.MULTILINE)
    return [shlex.split(call, comments=True) for call in calls]


def figures(text):
    """The rows of tables in which a cell begins with a decimal number."""
    return re.findall(r"^\|.*\| [+-]?[\d,]+\.\d.*$", text, re.MULTILINE)


@pytest.fixture
def printed(cli, monkeypatch):
    monkeypatch.chdir(ROOT)

    def run(calls):
        done = [cli("find-bench", *call) for call in calls]
        assert [one.err for one in done if one.code] == []
        return "".join(one.out for one in done)

    return run


def test_each_row_of_results_is_printed_by_a_command_on_that_page(printed):
    output, rows = printed(commands("docs/results.md", "table|compare")), figures(text_of("docs/results.md"))
    assert len(rows) > 5 and [row for row in rows if row not in output] == []


def test_one_command_makes_a_static_space_of_the_board(printed, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    (call,) = commands("docs/results.md", "push")
    printed([[word.replace("OWNER", "user") for word in call]])
    space = hub.repos["space", "user/board-page"]
    page = space.files["index.html"].decode()
    assert space.sdk == "static" and all(name in page for name in ("UnivFD", "CNNSpot", "the same 4,000 corpus images"))


def test_the_model_card_is_current(printed, tmp_path):
    def files(root):
        return {path.relative_to(root): path.read_text(encoding="utf-8") for path in root.rglob("*") if path.is_file()}

    for call in commands("docs/results.md", "card"):
        printed([[*call, "--output", tmp_path / call[call.index("--model") + 1]]])
    assert files(tmp_path) == files(ROOT / "model_cards")


def test_the_cards_thresholds_lie_on_the_roc_curve():
    results = read_results(ROOT / "benchmark/results/corpus.parquet")
    own = [result for result in results if (result.header.detector.name, result.header.track) == ("default", "raw")]
    images = {row.content: (row.label, row.score) for result in own for row in result.rows()}
    flagged, caught, _ = roc_curve(*zip(*images.values(), strict=True), drop_intermediate=False)
    card = text_of("model_cards/default/README.md")
    for rate in (0.1, 1, 2, 5):
        assert f"| {rate}% | {100 * caught[flagged <= rate / 100].max():.1f} [" in card


@pytest.mark.parametrize(("column", "name"), [(1, "default"), (2, "fast"), (3, "large")])
def test_the_readmes_figures_are_the_cards(column, name):
    cells = [row.strip("| ").split(" | ")[column] for row in figures(text_of("README.md"))]
    estimates, (speed,) = ([cell for cell in cells if ("[" in cell) == wanted] for wanted in (True, False))
    assert len(estimates) == 8 and all(f"| {cell} |" in text_of(f"model_cards/{name}/README.md") for cell in estimates)
    assert re.search(rf"^\| {name} \| int8 \| {speed} \|", text_of("docs/speed.md"), re.MULTILINE)


def test_links_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)$", text_of(target), re.MULTILINE) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []


def test_each_row_of_speed_is_a_stored_measurement(printed):
    lines = [line for path in (ROOT / "benchmark/results/speed").iterdir() for line in path.read_text().splitlines()]
    output = markdown_tables([table for line in lines for table in speed_tables(json.loads(line))])
    output += printed(commands("docs/speed.md", "table|agreement"))
    rows = figures(re.split(r"\n#+ Published", text_of("docs/speed.md"))[0] + text_of("docs/service.md"))
    assert len(rows) > 5 and [row for row in rows if row not in output] == []


def test_the_slurm_recipe_moves_the_caches_and_keeps_the_login(tmp_path):
    (tmp_path / ".cache/huggingface").mkdir(parents=True)
    (tmp_path / ".cache/huggingface/token").write_text(TOKEN)
    exports = " ".join(re.findall(r"^export (.*)$", text_of("docs/leaderboard.md"), re.MULTILINE))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "XDG_"))}
    environment |= {"HOME": str(tmp_path), **dict(pair.split("=") for pair in exports.split())}
    code = "import huggingface_hub.constants as c, huggingface_hub as h; print(h.get_token(), c.HF_HUB_CACHE)"
    code += "; print(c.HF_ASSETS_CACHE)"
    token, *caches = python("-c", code, env=environment).stdout.split()
    assert token == TOKEN and [cache.startswith("/shared/") for cache in caches] == [True, True]
