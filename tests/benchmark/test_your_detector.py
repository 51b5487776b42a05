"""docs/your-detector.md, as written, with untrained stand-ins for the three sets of weights."""

import re
import shlex
from pathlib import Path

import torch
from find_baselines import ferretnet
from find_benchmark.run import detectors
from helpers import write_classes
from torchvision.models import resnet18

PAGE = (Path(__file__).parents[2] / "docs/your-detector.md").read_text(encoding="utf-8")
AUTHORS_NAMES = {
    "backbone.stem": "cbr",
    "backbone.stages": "feature",
    "backbone.output": "feature.1",
    "near": "layers.0.conv1",
    "far": "layers.0.conv2",
    "rest.0": "layers.0.conv3",
    "rest.1": "layers.1",
    "rest.3": "layers.3.depth_wise",
    "rest.4": "layers.3.point_wise",
    "rest.5": "layers.4",
    "head": "logit",
}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_page_leads_to_a_latex_table(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["sdxl", "flux"]):
        write_classes(tmp_path / "images" / name, 2, 2, seed=seed, names=("real", "fake"))
    torch.save(resnet18(num_classes=1).state_dict(), "ours.pth")
    rival = ferretnet.build(ferretnet.Options(width=4, depths=[1]))[0].state_dict()
    ours = re.compile("|".join(map(re.escape, AUTHORS_NAMES)))
    torch.save({ours.sub(lambda m: AUTHORS_NAMES[m[0]], k): v for k, v in rival.items()}, "ferretnet-s-median-3.pth")
    locate = detectors.resolve_model
    monkeypatch.setattr(detectors, "resolve_model", lambda model: locate(tiny_model if model == "default" else model))
    Path("ours.py").write_text(*blocks("python"))
    paths = [path.relative_to("images") for path in Path("images").rglob("*.*")]
    Path("scores.csv").write_text("path,score\n" + "".join(f"{path},{int('fake' in path.parts)}\n" for path in paths))

    for line in "".join(blocks("sh")).splitlines():
        command, _, file = line.partition(" > ")
        done = cli(*shlex.split(command))
        assert done.code == 0, done.err
        if file:
            Path(file).write_text(done.out)

    table = Path("table.tex").read_text()
    assert table.count(r"\begin{tabular}") == 1 and r"\label{tab:detectors}" in table and r"\textbf" in table
    rows = [line for line in table.splitlines() if re.search(r"&.*\d\.\d", line)]
    assert [sum(name in row for row in rows) for name in ("Ours", "find-hf default", "FerretNet", "control")] == [1] * 4
    assert "FIND" not in table and "Trained on" in table
    assert "Earlier (imported)" in cli("find-bench", "table", "board").out
