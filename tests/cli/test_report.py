import base64
import io
import json
import re
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import json_lines, picture, stock_vit
from PIL import Image, PngImagePlugin
from signing import action, sign

from find_hf import Detector
from find_hf.cli import report
from find_hf.images import encode
from find_hf.scoring.runtimes.base import Output
from find_hf.sources.items import Item

NASTY = "<img src=x onerror=alert(1)><!--<script> &amp; '\"`${a}`.png"
ACCENTED = unicodedata.normalize("NFD", "Café 한글.png")
SCREENSHOT, WIDE = "Screenshot 9.41.00\u202fAM.png", "写真\u3000一.png"


def corner_detector(calibration=None):
    """Its logit is the brightness of the top right corner."""

    def submit(rows):
        return lambda: [Output(np.array([0, row["pixels"][0, :30, -30:].mean() / 20 - 6])) for row in rows]

    runtime = SimpleNamespace(submit=submit, to_inputs=lambda image, _: {"pixels": np.array(image)[None]}, views=None)
    vars(runtime).update(batch_size=4, device="cpu", precision="fp32", overlaps=False)
    runtime.config = {"id2label": {0: "real", 1: "generated"}, "calibration": calibration}
    return Detector(runtime)


def cornered(brightness, size=(99, 99)):
    image = picture(size=size)
    image.paste((brightness,) * 3, (size[0] - 30, 0, size[0], 30))
    return image


def write_report(detector, images, path):
    list(report.reporting(detector, [Item(*item) for item in images.items()], path, "corner"))
    return path.as_uri()


def pictures_in(path):
    return [json.loads(line) for line in re.findall(r'id="pictures-\d+">(.*)', path.read_text(encoding="utf-8"))]


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_finding_images_with_the_keyboard_and_the_history(cli, stack_model, tmp_path, page, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "images" / "<" / "script>").mkdir(parents=True)
    for seed, name in enumerate([NASTY, ACCENTED, SCREENSHOT, WIDE, *(f"{number}.png" for number in range(97))]):
        picture(seed).save(folder / name)
    Image.new("RGB", (90, 90), "white").save(folder / "blank.png")
    (folder / "empty.jpg").touch()
    call = ["find-hf", "detect", "images", "--model", stack_model, "--format=jsonl", "--precision=fp32"]
    done = cli(*call, "--report", "out/report.html")
    rows = json_lines(done.out)
    assert done.code == 1 and rows == [pytest.approx(row, abs=1e-5) for row in json_lines(cli(*call).out)]

    def names():
        return [path.removeprefix("images/</script>/") for path in page.locator("main .path").all_text_contents()]

    page.set_viewport_size({"width": 320, "height": 640})
    page.goto((tmp_path / "out/report.html").as_uri())
    listed = names()
    page.get_by_role("button", name="Next").press("Enter")
    ranked = sorted(rows, key=lambda row: ("error" in row, "reason" in row, -row.get("score", 0)))
    assert listed + names() == [row["path"].rpartition("/")[2] for row in ranked]
    assert page.evaluate("document.activeElement.id") == "next"

    page.get_by_label("Label").select_option("unsettled")
    page.reload()
    assert names() == ["blank.png", "empty.jpg"] and "too flat" in page.locator("article").first.inner_text()
    page.get_by_label("Label").select_option("")
    page.go_back()
    assert names() == ["blank.png", "empty.jpg"] and page.get_by_label("Label").input_value() == "unsettled"
    page.go_forward()

    pasted = {"caf\u00e9 \ud55c\uae00": ACCENTED, "41.00 am": SCREENSHOT, "写真 一": WIDE, "ONERROR": NASTY}
    pasted |= {f'"{folder / WIDE}"': WIDE, (folder / ACCENTED).as_uri(): ACCENTED, str(folder / "7.png"): "7.png"}
    for text, name in pasted.items():
        page.get_by_label("Part of a file name").fill(text)
        assert names() == [name]

    page.locator("article a").press("Enter")
    dialog = page.get_by_role("dialog")
    assert dialog.locator("i").count() == 3  # The fourth crop repeats one.
    assert "Yellow boxes" in dialog.inner_text()
    assert page.evaluate("Promise.all([...document.images].map(i => i.decode())).then(all => all.length)") == 5
    assert page.evaluate("[document.documentElement, dialog].map(part => part.scrollWidth)") == [320, 320]
    page.keyboard.press("Escape")
    page.wait_for_url(lambda url: "open=" not in url)
    assert page.evaluate("document.activeElement.closest('article')?.textContent").endswith("/7.png")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 22, 23)"
    assert "How many this model misses is unknown" in page.locator("header").inner_text()
    assert set(page.events) == {"request"} and len(page.events) == 2


def test_verdicts_and_provenance_in_plain_words(tmp_path, page, monkeypatch):
    tags = PngImagePlugin.PngInfo()
    tags.add_text("parameters", "a private prompt\nSteps: 20, Sampler: Euler, CFG scale: 7, Seed: 1")
    signed = sign(encode(cornered(20), "JPEG"), [action("created", "trainedAlgorithmicMedia")])
    images = {
        "tiny": encode(cornered(255, (40, 40)), "PNG"),
        "real": encode(cornered(0), "PNG"),
        "borderline": encode(cornered(110), "PNG"),
        "tagged": encode(cornered(0), "PNG", pnginfo=tags),
        "altered": signed[:-9] + bytes([signed[-9] ^ 1]) + signed[-8:],
        "flagged": encode(cornered(140), "PNG"),
    }
    fields = report.fields
    monkeypatch.setattr(report, "fields", lambda row: fields(row) | {"region": [0, 33, 66, 99]})
    curve = {"slope": 1, "intercept": 1, "prior": 0.5}
    detector = corner_detector({"false_alarms": 0.025, "photographs": 616, "missed": 0.184, "probability": curve})
    page.goto(write_report(detector, images, tmp_path / "r.html"))
    assert re.search(r"missed 18% of the generated.* 2\.5% of real", page.locator("header").inner_text())
    assert "private" not in page.content()

    expected = {
        "flagged": ["is 88%, if 50% of images like it are (the prior)", "would be 7%", "No declaration was found"],
        "tagged": ["declares that it is generated", "Unsigned tags can be forged", "not above 0.5"],
        "borderline": ["Uncertain", "more likely generated than not"],
        "altered": ["Tool named: Painter", "name of Test Signer", "Intact: No", "Trusted signer: No"],
        "real": ["does not prove", "dashed line (66 × 66)"],
        "tiny": ["Too small", "It means little here"],
    }
    assert page.locator("main .path").all_text_contents() == list(expected)
    page.locator("article").first.click()
    for phrases in expected.values():
        text = page.get_by_role("dialog").inner_text()
        assert [phrase for phrase in phrases if phrase not in text] == []
        page.keyboard.press("ArrowRight")
    frame, region = (page.locator(part).first.bounding_box() for part in (".frame", ".region"))
    assert (region["y"] - frame["y"]) / frame["height"] == pytest.approx(33 / 40, abs=0.01)
    page.go_back()
    assert not page.get_by_role("dialog").is_visible() and page.events == ["request"]


def test_pictures_shrink_as_the_page_fills(tmp_path, monkeypatch):
    images = {str(level): cornered(level, (1100, 110)) for level in (0, 90, 30)}
    monkeypatch.setattr(report, "LARGE_CARDS", 1)
    for limit, rest in ((10**6, 416), (0, 160)):
        monkeypatch.setattr(report, "PAGE_BYTES", limit)
        write_report(corner_detector(), images, tmp_path / "r.html")
        assert [opened(card["picture"]).width for card in pictures_in(tmp_path / "r.html")] == [1024, rest, rest]


def test_another_classifier_is_shown_and_no_metadata_travels(cli, tmp_path):
    model, processor = stock_vit("real", "fake")
    model.classifier.bias.data[1] = 50
    for part in (model, processor):
        part.save_pretrained(tmp_path / "model")
    picture(size=(99, 99)).save(tmp_path / "a.jpg", comment="home address")
    cli("find-hf", "detect", tmp_path / "a.jpg", "--model", tmp_path / "model", "--report", tmp_path / "r.html")
    (card,) = pictures_in(tmp_path / "r.html")
    (view,) = card["views"]
    assert opened(view["picture"]).size == (32, 32)
    assert "comment" not in opened(card["picture"]).info


def test_a_report_never_replaces_a_picture(cli, tiny_model, tmp_path):
    for name in "ab":
        picture().save(tmp_path / f"{name}.png")
    done = cli("find-hf", "detect", "--model", tiny_model, "--report", *sorted(tmp_path.iterdir()))
    assert done.code == 2 and (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
