import base64
import io
import json
import re
import unicodedata
import zipfile
from fractions import Fraction
from types import SimpleNamespace

import certifi
import numpy as np
import pytest
from cascades import PICTURES, cascade
from clips import animation, grid, video
from helpers import json_lines, picture, stock_vit
from PIL import Image, PngImagePlugin
from playwright.sync_api import expect
from signing import ROOT, action, sign

from find_hf import Detector
from find_hf.cli import report
from find_hf.images import encode
from find_hf.scoring.runtimes.base import Output
from find_hf.sources.items import Item

NASTY = "<img src=x onerror=alert(1)><!--<script> &amp; '\"`${a}`.png"
ACCENTED = unicodedata.normalize("NFD", "Café 한글.png")
SCREENSHOT, WIDE = "Screenshot 9.41.00\u202fAM.png", "写真\u3000一.png"
PHONE = {"width": 320, "height": 640}
SIGNED = [action("created", "trainedAlgorithmicMedia")]


def corner_detector(calibration=None, **options):
    """Its logit is the brightness of the top right corner."""

    def submit(rows):
        return lambda: [Output(np.array([0, row["pixels"][0, :30, -30:].mean() / 20 - 6])) for row in rows]

    runtime = SimpleNamespace(submit=submit, to_inputs=lambda image, _: {"pixels": np.array(image)[None]}, views=None)
    vars(runtime).update(batch_size=4, device="cpu", precision="fp32", overlaps=False)
    runtime.config = {"id2label": {0: "real", 1: "generated"}, "calibration": calibration}
    return Detector(runtime, **options)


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


def corner_of(element):
    image = opened(element.get_attribute("src")).convert("L")
    return image.getpixel((image.width - 8, 8))


def test_finding_images_with_the_keyboard_and_the_history(cli, stack_model, tmp_path, page, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "images" / "<" / "script>").mkdir(parents=True)
    for seed, name in enumerate([NASTY, ACCENTED, SCREENSHOT, WIDE, *(f"{number}.png" for number in range(97))]):
        picture(seed).save(folder / name)
    Image.new("RGB", (90, 90), "white").save(folder / "blank.png")
    (folder / "empty.jpg").touch()
    (folder / f"{NASTY}.pdf").write_text("a layout")
    with zipfile.ZipFile("images/more.zip", "w") as archive:
        archive.writestr("notes.txt", "words")
    call = ["find-hf", "detect", "images", "--model", stack_model, "--format=jsonl", "--precision=fp32"]
    done = cli(*call, "--report", "out/report.html")
    rows = json_lines(done.out)
    assert done.code == 1 and rows == [pytest.approx(row, abs=1e-5) for row in json_lines(cli(*call).out)]

    def names():
        return [path.removeprefix("images/</script>/") for path in page.locator("main .path").all_text_contents()]

    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "out/report.html").as_uri())
    page.get_by_text("Not checked: 2 passed over (1 .pdf, 1 .txt)").click()
    assert page.get_by_role("listitem").all_inner_texts() == [
        f"images/</script>/{NASTY}.pdf",
        "images/more.zip::notes.txt",
    ]
    listed = names()
    page.get_by_role("button", name="Next").first.press("Enter")
    ranked = sorted(rows, key=lambda row: ("error" in row, "reason" in row, -row.get("score", 0)))
    assert listed + names() == [row["path"].rpartition("/")[2] for row in ranked]
    assert page.evaluate("document.activeElement.textContent") == "Next"

    page.get_by_label("Label").select_option("unsettled")
    page.reload()
    assert names() == ["blank.png", "empty.jpg"] and "Too flat" in page.locator("article").first.inner_text()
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
    dialog = page.locator("#dialog")
    assert dialog.locator("i").count() == 3  # The fourth crop repeats one.
    assert "Yellow boxes" in dialog.inner_text()
    assert page.evaluate("Promise.all([...document.images].map(i => i.decode())).then(all => all.length)") == 5
    assert page.evaluate("[document.documentElement, dialog].map(part => part.scrollWidth)") == [320, 320]
    page.keyboard.press("Escape")
    expect(page.locator("article", has_text="/7.png").get_by_role("link")).to_be_focused()
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 22, 23)"
    assert "How many this model misses is unknown" in page.locator("header").inner_text()
    assert set(page.events) == {"request"} and len(page.events) == 2


def test_verdicts_and_provenance_in_plain_words(tmp_path, page, monkeypatch):
    tags = PngImagePlugin.PngInfo()
    tags.add_text("parameters", "a private prompt\nSteps: 20, Sampler: Euler, CFG scale: 7, Seed: 1")
    signed = sign(encode(cornered(20), "JPEG"), SIGNED)
    images = {
        "tiny": encode(cornered(255, (40, 40)), "PNG"),
        "real": encode(cornered(0), "PNG"),
        "borderline": encode(cornered(110), "PNG"),
        "tagged": encode(cornered(0), "PNG", pnginfo=tags),
        "altered": signed[:-9] + bytes([signed[-9] ^ 1]) + signed[-8:],
        "flagged": encode(cornered(140), "PNG"),
        "signed": signed,
        "unread": sign(encode(cornered(10), "JPEG"), SIGNED, remote="https://example.invalid/manifest"),
    }
    fields = report.card_fields
    monkeypatch.setattr(report, "card_fields", lambda row: fields(row) | {"region": [0, 33, 66, 99]})
    curve = {"slope": 1, "intercept": 1, "prior": 0.5}
    detector = corner_detector({"false_alarms": 0.025, "photographs": 616, "missed": 0.184, "probability": curve})
    page.goto(write_report(detector, images, tmp_path / "r.html"))
    assert re.search(r"missed 18% of the generated.* 2\.5% of real", page.locator("header").inner_text())
    assert "private" not in page.content()

    expected = {
        "flagged": ["88% chance", "assuming that 50% of such images are generated.", "would be 7%", "No declaration"],
        "signed": ["name of Test Signer", "Intact: Yes", "Trusted signer: Not checked"],
        "tagged": ["declares that it is generated", "Unsigned tags can be forged", "not above 0.5"],
        "borderline": ["Uncertain", "more likely generated than not"],
        "altered": ["Uncertain Altered after signing", "Tool named: Painter", "Intact: No"],
        "unread": ["Declares: Unknown", "Signed: Unknown", "kept on a server"],
        "real": ["does not prove", "dashed line (66 × 66)"],
        "tiny": ["Too small", "It means little here"],
    }
    assert page.locator("main .path").all_text_contents() == list(expected)
    cards = dict(zip(expected, page.locator("article").all_inner_texts(), strict=True))
    assert "generated by metadata · score\xa00.002" in cards["tagged"] and "signer not checked" in cards["signed"]
    assert "were not read" in cards["unread"]
    assert [name for name, text in cards.items() if "Altered after signing" in text] == ["altered"]
    page.get_by_label("Label").select_option(label="Altered after signing (1)")
    assert page.locator("main .path").all_text_contents() == ["altered"]
    page.go_back()
    page.locator("article").first.click()
    for phrases in expected.values():
        text = page.get_by_role("dialog").inner_text()
        assert [phrase for phrase in phrases if phrase not in text] == [] and "is unknown" not in text
        page.keyboard.press("ArrowRight")
    frame, region = (page.locator(part).first.bounding_box() for part in (".whole .frame", ".region"))
    assert (region["y"] - frame["y"]) / frame["height"] == pytest.approx(33 / 40, abs=0.01)
    page.go_back()
    assert not page.get_by_role("dialog").is_visible() and page.events == ["request"]

    for authority, phrase in ((ROOT, "Trusted signer: Yes."), (certifi.contents().encode(), "Trusted signer: No.")):
        (tmp_path / "trust.pem").write_bytes(authority)
        detector = corner_detector(trust_list=tmp_path / "trust.pem")
        page.goto("about:blank")
        page.goto(write_report(detector, {"signed": signed}, tmp_path / "r.html") + "#open=0")
        assert phrase in page.get_by_role("dialog").inner_text()


def test_a_reader_keeps_their_place_on_a_phone(tmp_path, page):
    images = {f"{number}.png": cornered(255 - 2 * number) for number in range(125)}
    page.set_viewport_size(PHONE | {"height": 480})
    page.goto(write_report(corner_detector(), images, tmp_path / "r.html"))
    below = page.locator("#pager-below")
    assert below.bounding_box()["y"] > page.locator("article").last.bounding_box()["y"]
    below.get_by_text("Next").click()
    expect(page.get_by_text("100.png")).to_be_in_viewport()
    below.get_by_text("Previous").click()

    for start, steps in ((50, 0), (60, 9), (98, 9)):
        page.get_by_text(f"{start}.png").click()
        for number in range(start + 1, start + steps + 1):
            assert page.evaluate("dialog.scrollTop = 9999, dialog.scrollTop") > 100
            page.get_by_label("Later image").click()
            expect(page.locator("#details").get_by_text(f"{number}.png")).to_be_in_viewport(ratio=1)
        page.get_by_text("Close").click()
        card = page.locator("article", has_text=f"{start + steps}.png").get_by_role("link")
        expect(card).to_be_focused()
        expect(card).to_be_in_viewport(ratio=1)


def test_only_what_the_model_read_is_outlined_and_the_picture_can_be_seen_plain_and_large(tmp_path, page):
    detector, images = Detector.of(*cascade()), {f"{number}.png": one for number, one in enumerate(PICTURES)}
    stopped = dict(zip(images, (found.stopped_early for _, found in detector.examine(PICTURES)), strict=True))
    page.goto(write_report(detector, images, tmp_path / "r.html") + "#open=0")
    details = page.locator("#details")
    for _ in images:
        views = 1 if stopped[details.locator(".path").inner_text()] else 2
        assert details.locator("i").count() == details.locator(".views img").count() == views
        page.keyboard.press("ArrowRight")
    assert {*stopped.values()} == {False, True}

    assert details.locator("i:visible").count()
    page.get_by_label("Show boxes and dimming").uncheck()
    page.get_by_label("Earlier image").click()
    assert not details.locator("i:visible").count() and not page.get_by_label("Show boxes").is_checked()
    page.get_by_role("button", name="The picture").click()
    large = page.locator("#large img")
    fitted = large.bounding_box()
    assert (fitted["width"] > 1100 or fitted["height"] > 600) and not page.locator("#large i").count()
    large.click()
    assert large.bounding_box()["width"] == pytest.approx(3 * fitted["width"], rel=0.05)
    page.keyboard.press("Escape")
    assert details.is_visible() and not large.is_visible() and page.events == ["request"]


def test_parts_are_shown_each_with_its_verdict(tmp_path, page):
    dark, bright = cornered(0, (160, 128)), cornered(230, (160, 128))
    collage, regions = grid([dark, dark, bright, dark], gutter=7)
    images = {
        "collage": encode(collage, "PNG"),
        "animation": animation([dark, bright], lossless=True, duration=1500),
        "untimed": animation([dark, bright], lossless=True, duration=0),
        "pages": animation([dark, bright], "TIFF"),
        "clip": video([Image.new("RGB", dark.size), bright, bright], rate=Fraction(1, 45), keys=1),
    }
    detector = corner_detector({"probability": {"slope": 1, "intercept": 0, "prior": 0.5}})
    url = write_report(detector, images, tmp_path / "r.html")
    expected = {
        "collage": ["One part decided this verdict: panel", "4 panels scored: 1 generated, 3 real"],
        "animation": ["One part decided this verdict: the frame at 1.5 s", "The first frame scores 0.00"],
        "untimed": ["One part decided this verdict: sampled frame 2"],
        "pages": ["One part decided this verdict: page 2", "2 pages scored: 1 generated, 1 real"],
        "clip": ["Frame at 45 s\ngenerated", "Frame at 1:30\ngenerated", "frames together score 0.99"],
    }
    page.set_viewport_size(PHONE)
    page.goto(url)
    details = page.locator("#details")
    for name, phrases in expected.items():
        card = page.locator("article", has=page.get_by_text(name, exact=True))
        assert re.match(r"generated · .*scores?\xa00\.99", card.inner_text())
        card.click()
        assert not details.locator("i.view, .views").count()
        assert [phrase for phrase in phrases if phrase not in details.inner_text()] == []
        assert ("decided" in details.inner_text()) == (name != "clip")
        shown = [
            (one.get_attribute("class"), corner_of(one.locator("img"))) for one in page.locator(".strip figure").all()
        ]
        assert [label for label, _ in shown] == [part.label for part in detector.assess(images[name]).parts]
        assert all((label == "generated") == (corner > 200) for label, corner in shown)
        if name == "collage":
            frame, outline = (details.locator(part).bounding_box() for part in (".whole .frame", "i.generated"))
            scale = collage.width / frame["width"]
            assert [scale * (outline[axis] - frame[axis]) for axis in "xy"] == pytest.approx(regions[2][:2], abs=3)
            letter = details.locator("i.generated").inner_text().removesuffix(": generated")
            assert f"verdict: panel {letter}," in details.inner_text() and details.locator("i.real").count() == 3
        else:
            assert corner_of(card.locator("img")) > 200 and corner_of(details.locator(".whole img")) > 200
        assert page.evaluate("dialog.scrollWidth") == 320
        page.go_back()
    page.get_by_label("Label").select_option(label="Decided by a part (4)")
    assert page.events == ["request"]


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
