"""The upload page in Chromium. What it shares with the report is tested there."""

import re

import pytest
from clips import video
from helpers import picture
from playwright.sync_api import expect
from serving import service
from signing import action, sign

from find_hf.images import encode

PLAIN = encode(picture(), "PNG")
SIGNED = sign(encode(picture(), "JPEG"), [action("created", "trainedAlgorithmicMedia")])
OFFER = """([type, files]) => {
  const data = new DataTransfer();
  for (const [name, bytes] of files) data.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(type === "paste" ? new ClipboardEvent(type, {clipboardData: data, bubbles: true})
    : new DragEvent(type, {dataTransfer: data, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def url(stack_model):
    with service(stack_model, file_mib=1) as url:
        yield url


def offer(page, files, way="drop"):
    """In place of a file's bytes, a number is its length."""
    page.evaluate(OFFER, [way, [[name, [*data] if isinstance(data, bytes) else data] for name, data in files.items()]])


def test_choosing_dropping_and_pasting_one_file(url, page):
    requests, status, result = [], page.locator("#status"), page.locator("#result")
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    page.get_by_label("Images or videos").set_input_files({"name": "<b>.jpg", "mimeType": "", "buffer": SIGNED})
    expect(status).to_have_text("<b>.jpg: generated.")
    text = result.inner_text()
    assert text.startswith("Generated") and "Tool named: Painter" in text and "Trusted signer: Not checked" in text
    assert result.locator("i").count() == 3

    result.locator(".whole img").hover()
    page.mouse.down()
    box = result.locator(".whole img").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 20, steps=4)
    page.mouse.up()
    page.locator("#large").get_by_text("Back").click()  # It counts as a click.
    assert status.inner_text() == "<b>.jpg: generated."
    offer(page, {})
    assert "That is no file" in status.inner_text() and result.inner_text() == text

    for way in ("drop", "paste"):
        offer(page, {f"{way}.png": PLAIN}, way)
        expect(result).to_contain_text(f"{way}.png")
        assert "No declaration was found" in result.inner_text()
    offer(page, {"huge.png": 2**20 + 1})
    expect(status).to_have_text("huge.png could not be checked. The file is above the limit of 1 MiB.")
    assert page.locator("main .path").all_inner_texts() == ["huge.png", "paste.png", "drop.png", "<b>.jpg"]
    assert requests == [url, *[f"{url}detect?pictures=true"] * 3] and set(page.events) == {"request"}


def test_several_files_are_sent_one_at_a_time_and_each_gets_a_card(url, page):
    events = []
    page.goto(f"{url}#label=error")
    page.on("request", lambda _: events.append("request"))
    page.on("response", lambda _: events.append("response"))
    files = {"a.png": PLAIN, "empty.png": b"", "clip.mp4": video([picture(seed) for seed in range(3)]), "b.jpg": SIGNED}
    offer(page, files)
    expect(page.locator("#status")).to_contain_text(re.compile("^4 files: .* generated, .*1 without a score"))
    assert page.locator("main .path").all_inner_texts() == list(files) and events == ["request", "response"] * 4
    page.get_by_text("clip.mp4").click()
    assert page.get_by_role("dialog").locator(".strip img").count() == 3 and "pageerror" not in page.events


def test_a_busy_server_is_asked_again_and_a_token_stays_in_memory(url, page):
    sent, status = [], page.locator("#status")
    refusals = [(503, "7"), (401, ""), (401, "")]

    def answer(route):
        sent.append(route.request.headers.get("authorization"))
        if not refusals:
            return route.continue_()
        code, wait = refusals.pop(0)
        return route.fulfill(status=code, headers={"Retry-After": wait}, body="<h1>A proxy's page</h1>")

    page.route("**/detect*", answer)
    page.clock.install(time=0)
    page.goto(url)
    page.clock.pause_at(10**6)
    offer(page, {"a.jpg": SIGNED})
    expect(status).to_contain_text("Trying again in 7 seconds")
    page.clock.run_for(6900)
    assert "Trying again" in status.inner_text() and len(sent) == 1
    page.clock.resume()
    for message, token in (("needs its access token", "wrong"), ("refused that token", "secret")):
        expect(status).to_contain_text(message)
        page.keyboard.type(f"{token}\n")
    expect(status).to_have_text("a.jpg: generated.")
    assert sent == [None, None, "Bearer wrong", "Bearer secret"] and "secret" not in page.url + page.content()
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]

    for code, count in ((502, 1), (503, 10)):
        refusals[:] = [(code, "0")] * count
        offer(page, {"b.png": PLAIN})
        expect(status).to_have_text(f"b.png could not be checked. The server answered with status {code}.")
        assert not refusals
