"""The leaderboard's page, in Chromium."""

import csv

import pytest
from drawn_scores import CONTROL, draw
from stored import store

NASTY = "<img src=x onerror=alert(1)> &amp; </script>"


@pytest.fixture
def show(cli, page, tmp_path):
    def load(width, height):
        (tmp_path / "page.html").write_text(cli("find-bench", "table", tmp_path, "--format=html").out, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": height})
        page.goto((tmp_path / "page.html").as_uri())

    return load


def test_a_dozen_detectors(show, page, tmp_path):
    names = [NASTY, *(f"detector {number}" for number in range(11))]
    for place, name in enumerate([*names, CONTROL]):
        for track in ("raw", "resaved"):
            draw(tmp_path, name, 3.6 * 0.75**place - 0.3 * place / 2, track=track, families={"a": 40, "b": 20})
    show(320, 640)

    def style(locator, name):
        return locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)

    def in_view(locator):
        box = locator.bounding_box()
        return box["x"] >= 0 and box["x"] + box["width"] <= 320 and -1 < box["y"] <= 640 - box["height"]

    ranking = page.locator(".ranking").first
    leader, control = ranking.locator("tbody tr").first.locator("td"), ranking.locator("tbody tr").last.locator("td")
    assert all(in_view(leader.nth(column)) for column in range(4)) and leader.nth(1).text_content() == NASTY
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert style(control.first, "backgroundColor") != style(leader.first, "backgroundColor")
    assert "never its pixels" in ranking.text_content()

    wide = page.locator(".pooled .scroll")
    wide.evaluate("frame => { frame.scrollIntoView(); frame.scrollTo(9999, 9999) }")
    assert wide.evaluate("frame => frame.scrollLeft > 0 && frame.scrollTop > 0")
    assert in_view(wide.locator("th").last) and in_view(wide.locator("td:first-child").last)

    chart = page.locator("figure", has_text="Resaving: AUC")
    pens = chart.locator("polyline").evaluate_all(
        "lines => lines.map(line => line.getAttribute('stroke') + line.getAttribute('stroke-dasharray'))"
    )
    assert len(set(pens)) == 13
    page.get_by_role("button", name="detector 3").click()
    assert chart.locator("g:not(.faint) title").first.text_content().startswith("detector 3:")

    light = style(page.locator("body"), "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page.locator("body"), "backgroundColor") == style(leader.first, "backgroundColor") != light
    assert {"AUC", "resaved", "Budget", "Control"} <= set(page.locator("dt").all_text_contents())
    assert page.events == ["request"] and not page.locator("img").count()

    with page.expect_download() as download:
        page.get_by_role("link", name="CSV of the means").click()
    with open(download.value.path(), encoding="utf-8", newline="") as file:
        assert {row["detector"] for row in csv.DictReader(file)} == {*names, CONTROL}


def test_sorting_and_matrices(show, page, tmp_path):
    for name, right in {"a": 20, "b": 1, "c": 15}.items():
        for train in ("sd14", "adm"):
            store(tmp_path, name, right, train=train)
    show(1280, 800)
    summary = page.locator(".means").first
    for expected in ("acb", "bca"):
        summary.get_by_role("button", name="raw: Accuracy").click()
        assert summary.locator("tbody td:first-child").all_text_contents() == list(expected)
    assert page.locator("td[style*=background]").count() == 12
    perfect, key = (page.locator(".matrices").first.locator(part) for part in ("td[style]", ".key span"))
    assert perfect.first.get_attribute("style") == key.last.get_attribute("style") and key.last.text_content() == "100"


def test_the_best_come_first_and_nothing_is_cut_off(show, page, tmp_path):
    families = {f"generator_{number}": 9 for number in range(16)}
    for name, skill in {"find (quick, backbone=clip-rn50)": 1, "FerretNet": 3, "UniversalFakeDetect": 2}.items():
        for track in ("raw", "matched", "resaved", "distorted"):
            draw(tmp_path, name, skill, track=track, families=families, train_data="ProGAN and LSUN: car, cat, chair")
    store(tmp_path, "elsewhere", 10)

    def cut_off(frames):
        return frames.evaluate_all(
            """frames => frames.filter(frame => frame.scrollHeight > frame.clientHeight + 1
                || frame.firstChild.getBoundingClientRect().right > document.documentElement.clientWidth).length"""
        )

    show(1280, 800)
    ranking = page.locator(".ranking").first
    assert cut_off(page.locator(".ranking .scroll")) == 0 < cut_off(page.locator(".scroll"))
    for heading in ("Flagged", "AUC", "Rank"):
        ranking.get_by_role("button", name=heading).click()
        assert ranking.locator("tbody td:nth-child(2)").first.text_content() == "FerretNet"
    links = [page.locator(f"a[href='#{target}']").first for target in ("section-2", "published")]
    assert all(link.bounding_box()["y"] < 200 for link in links)

    page.set_viewport_size({"width": 960, "height": 300})
    page.emulate_media(media="print")
    assert cut_off(page.locator(".scroll")) == 0

    page.emulate_media(media="screen")
    show(320, 640)
    lines = ranking.get_by_role("cell", name="UniversalFakeDetect").evaluate(
        "cell => { const all = new Range(); all.selectNodeContents(cell); return all.getClientRects().length }"
    )
    assert lines == 1
