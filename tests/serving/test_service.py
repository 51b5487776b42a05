"""The service's answers, and whom it lets in."""

import logging
import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from clips import animation, video
from crashing import inputs_unless_red
from helpers import picture, saved, stock_vit
from PIL import Image
from serving import answer, call, connect, metric, service, started, until, upload
from signing import action, sign

from find_hf import Detector
from find_hf.images import encode
from find_hf.scoring.rows import COLUMNS, fields
from find_hf.serving.access import is_foreign
from find_hf.serving.server import listen
from find_hf.serving.settings import Settings

PLAIN = encode(picture(), "PNG")
SIGNED = sign(encode(picture(), "JPEG"), [action("created", "trainedAlgorithmicMedia")])
BEARER = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def url(stack_model):
    with service(stack_model, megapixels=1) as url:
        yield url


def test_an_answer_is_detects_row_and_names_the_model(url, stack_model):
    detector, before = Detector.load(stack_model, precision="fp32"), metric(url, "verdicts_total", label="generated")
    expected = fields(detector.assess(SIGNED)) | {"model": "stack", "model_sha256": detector.stored.sha256}
    row = call(url, "/detect", SIGNED).row
    assert row == expected | {"score": pytest.approx(expected["score"], abs=1e-5)} and row["provenance"]["intact"]
    assert metric(url, "verdicts_total", label="generated") == before + 1
    assert metric(url, "score_bucket", le="1.0") == metric(url, "verdicts_total")
    assert metric(url, "model_info", model_sha256=detector.stored.sha256) == 1

    drawn = call(url, "/detect?pictures=true", SIGNED).row
    assert drawn["pictures"]["size"] == [56, 40] and drawn.items() > row.items()
    described = call(url, "/openapi.json").row
    assert {*described["paths"]} == {"/detect", "/health", "/metrics"}
    assert {*drawn, *COLUMNS} - {*described["components"]["schemas"]["Row"]["properties"]} == {"path", "error"}


def test_refusals(url, hub):
    assert answer(upload(url, b"", 2**30)).status == 413  # Before any of it is sent.
    assert call(url, "/detect", (bytes(2**20) if part < 64 else b"0" for part in range(65))).status == 413
    # A client that reads only once it has sent everything, as urllib does.
    form = {"Content-Type": "multipart/form-data; boundary=x", "Connection": "close"}
    assert call(url, "/detect", bytes(2**25), form).status == 415
    for body in (b"", PLAIN[:200], f"{hub.url}/a.png".encode()):
        refusal = call(url, "/detect?pictures=true", body)
        assert refusal.status == 422 and list(refusal.row) == ["error"]
    for path, status in {"/docs": 404, "/redoc": 404, "/detect/": 404, "/detect": 405}.items():
        assert call(url, path).status == status and list(call(url, path).row) == ["error"]
    assert list(call(url, "/detect?pictures=maybe", PLAIN).row) == ["error"]
    assert hub.requests == [] and metric(url, "held_bytes") == 0


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_too_many_pixels_are_refused_from_the_header(url, format):
    data = encode(picture(size=(1001, 1000)), format)
    refusal = call(url, "/detect", data[: len(data) // 2])
    assert refusal.status == 422 and "above the limit of 1 megapixels" in refusal.row["error"]
    assert call(url, "/detect", encode(picture(size=(1000, 1000)), format)).status == 200


@pytest.mark.parametrize("draw", [video, animation])
def test_the_limit_on_pixels_holds_for_frames(url, draw):
    large, small = (draw([picture(seed, size) for seed in range(2)]) for size in ((1200, 900), (120, 100)))
    assert "above the limit of 1 megapixels" in call(url, "/detect", large).row["error"]
    row = call(url, "/detect?pictures=true", small).row
    described = call(url, "/openapi.json").row["components"]["schemas"]["Row"]["properties"]
    assert len(row["parts"]) == 2 and row.keys() <= described.keys()


def test_a_score_that_is_not_finite_is_the_models_fault(tiny_model):
    detector = Detector.load(tiny_model)
    detector.margin = lambda _: float("nan")
    with service(lambda: detector) as url:
        failure = call(url, "/detect", PLAIN)
    assert failure.status == 500 and "no finite score" in failure.row["error"]


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_crash_costs_one_request_and_logs_nothing_of_the_file(tiny_model, tmp_path, is_ours, capfd, monkeypatch):
    detector = Detector.load(tiny_model if is_ours else saved(tmp_path, *stock_vit("real", "fake")))
    detector.runtime.to_inputs = partial(inputs_unless_red, detector.runtime.to_inputs)
    monkeypatch.setattr(logging.getLogger("find_hf"), "handlers", [logging.StreamHandler()])
    red, blue = (encode(Image.new("RGB", (40, 40), colour), "PNG") for colour in ("red", "blue"))
    with service(lambda: detector, megapixels=1) as url:
        if is_ours:  # A worker for another processor takes seconds to start.
            assert "crashed its decoder" in call(url, "/detect", red).row["error"]
        assert call(url, "/detect", blue).row == {"error": "the file was not scored: KeyError"}
        assert call(url, "/detect", encode(picture(size=(1001, 1000)), "JPEG")).status == 422
        assert call(url, "/detect", PLAIN).status == 200
    log = "".join(capfd.readouterr())
    assert "KeyError" in log and "caption" not in log and "decoder may print" not in log


def test_health_turns_true_with_the_model(tiny_model):
    listener, early = listen("127.0.0.1", [0]), []

    def load():
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        early.extend([call(url, "/health"), call(url, "/detect", PLAIN), call(url, "/")])
        return Detector.load(tiny_model)

    with service(load, listener) as url:
        assert [(one.status, one.headers["Retry-After"]) for one in early] == [(503, "2")] * 3
        assert call(url, "/health").row == {"status": "ready"}


def test_a_foreign_host_or_origin_is_refused(url):
    for path, body in (("/detect", PLAIN), ("/", None), ("/metrics", None)):
        for headers in ({"Host": "site.example"}, {"Origin": "https://site.example"}):
            refusal = call(url, path, body, headers)
            assert refusal.status == 403 and "Access-Control-Allow-Origin" not in refusal.headers
        assert call(url, path, body, {"Origin": url.rstrip("/")}).status == 200


@pytest.mark.parametrize(
    ("host", "origin", "foreign"),
    [
        ("LocalHost:80", "http://127.0.0.1:80", False),
        ("[::1]:80", "http://[::1]:80", False),
        ("127.0.0.1:80", "https://proxy.example", False),
        ("proxy.example", "https://proxy.example", False),
        ("localhost:80", "http://localhost:3000", True),
        ("localhost:80", "null", True),
        ("localhost:80", "http://localhost:80@site.example", True),
        ("localhost.site.example", "http://localhost.site.example", True),
        ("127.0.0.1.site.example", "http://127.0.0.1", True),
        ("", "http://localhost", True),
    ],
)
def test_what_is_foreign(host, origin, foreign):
    assert is_foreign({"host": host, "origin": origin}, Settings(hosts="other.example, proxy.example")) == foreign


def test_the_token_guards_all_but_the_health_check(tiny_model):
    with service(tiny_model, token="sesame") as url:
        for path, body in (("/detect", PLAIN), ("/", None), ("/metrics", None), ("/openapi.json", None)):
            for wrong in (None, "Bearer", "Bearer sesam", "Bearer sésame", "Basic sesame"):
                refusal = call(url, path, body, wrong and {"Authorization": wrong})
                assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
                assert "tiny" not in refusal.text
            assert call(url, path, body, BEARER).status == 200
        assert call(url, "/health").status == 200 and call(url, "/other").status == 401


def test_a_browser_gets_the_page_with_the_token(tiny_model, page):
    with service(tiny_model, token="sesame") as url:
        assert page.goto(url).status == 401
        for token, shown in (("wrong", "missing or wrong"), ("sesame", "tiny")):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            page.get_by_text(shown).first.wait_for()
        with page.expect_response("**/detect*") as scored:
            page.locator("[type=file]").set_input_files({"name": "a.png", "mimeType": "", "buffer": PLAIN})
        assert scored.value.status == 200 and "pageerror" not in page.events


@pytest.mark.parametrize("variable", ["TOKEN= ", "QUEUE=-1", "MEGAPIXELS=many"])
def test_a_wrong_setting_stops_the_start(cli, monkeypatch, variable):
    name, value = f"FIND_HF_{variable}".split("=")
    monkeypatch.setenv(name, value)
    done = cli("find-hf", "serve", "--port=0", "--model=none")
    assert done.code == 2 and name in done.err


def test_a_taken_port_or_a_missing_model_stops_the_start(cli, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with listen("127.0.0.1", [0]) as taken:
        port = taken.getsockname()[1]
        done = cli("find-hf", "demo", "--port", port)
        assert done.code == 2 and f"127.0.0.1, port {port}" in done.err
        with listen("127.0.0.1", [port, 0]) as other:
            assert other.getsockname()[1] != port
    done = cli("find-hf", "serve", "--port=0", "--model=none")
    assert done.code == 2 and "no model folder none" in done.err


def test_sigterm_finishes_the_requests_in_flight(tiny_model, tmp_path):
    def is_closed():
        try:
            connect(server.url).close()
        except (ConnectionRefusedError, ConnectionResetError):
            return True

    command = [sys.executable, "-m", "find_hf", "serve", "--model", tiny_model, "--port=0"]
    with started(*command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as server:
        assert call(server.url, "/detect?name=private.png", PLAIN).status == 200
        unfinished, idle = upload(server.url, SIGNED[:100], len(SIGNED)), connect(server.url)
        until(lambda: metric(server.url, "held_bytes") == 100)
        server.terminate()
        until(is_closed)
        unfinished.sendall(SIGNED[100:])
        assert answer(unfinished).row["basis"] == "metadata" and server.wait() == 0 and idle.recv(1) == b""
        log = server.stderr.read()
    assert log.count("POST /detect 200") == 2 and "Painter" not in log and "private" not in log
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
