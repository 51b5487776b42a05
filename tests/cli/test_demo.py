"""The demo, the Space and the Inference Endpoint's handler."""

import base64
import http.client
import json
import os
import socket
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers import picture, python
from signing import action, sign

from find_hf import Detector
from find_hf.images import encode
from find_hf.methods import get_method
from find_hf.scoring.rows import fields

PLAIN = encode(picture(), "PNG")
SIGNED = sign(encode(picture(), "JPEG"), [action("created", "trainedAlgorithmicMedia")])
OFFER = """([type, name, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(type === "paste" ? new ClipboardEvent(type, {clipboardData: data, bubbles: true})
    : new DragEvent(type, {dataTransfer: data, bubbles: true}));
}"""
ENDPOINT = """
import base64, io, json, sys
sys.modules["find_hf"] = None
from PIL import Image
from handler import EndpointHandler
handler, (text, url) = EndpointHandler("."), sys.argv[1:]
answers = [handler({"inputs": Image.open(io.BytesIO(base64.b64decode(text)))}), *handler({"inputs": [text]})]
try:
    handler({"inputs": url})
except ValueError as error:
    print(json.dumps([answers, str(error)]))
"""


def call(url, path, body=None, headers=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@pytest.fixture(autouse=True, scope="module")
def logging_left_alone():
    """uvicorn's set-up closes every logging handler, and that of TensorBoard's absl would close pytest's capture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.Config.configure_logging", lambda _: None)
        yield


@pytest.fixture
def demo(cli, stack_model, monkeypatch, tmp_path):
    """Its address. The environment asks for all that the demo must not do, and no other host can be reached."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    gradio = pytest.importorskip("gradio")
    for name, value in {"SHARE": "true", "ANALYTICS_ENABLED": "True", "SERVER_NAME": "127.0.0.2"}.items():
        monkeypatch.setenv(f"GRADIO_{name}", value)
    monkeypatch.setattr("gradio.http_server.LOCALHOST_NAME", "127.0.0.2")
    started, outside, resolve = [], [], socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            outside.append(host)
            raise socket.gaierror(host)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **_: outside.append("tunnel"))
    monkeypatch.setattr(gradio.Blocks, "block_thread", lambda blocks: started.append(blocks))
    done = cli("find-hf", "demo", "--model", stack_model, "--precision=fp32")
    assert done.code == 0 and done.out.startswith("http://127.0.0.1:"), done.err
    yield done.out.strip()
    started[0].close()
    assert outside == [] and not started[0].analytics_enabled
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_the_http_interface(demo, stack_model, hub):
    status, row = call(demo, "/detect", SIGNED)
    expected = fields(Detector.load(stack_model, precision="fp32").assess(SIGNED))
    assert status == 200 and row == expected | {"score": pytest.approx(expected["score"], abs=1e-5)}
    assert row["basis"] == "metadata" and row["provenance"]["intact"]

    assert call(demo, "/detect", b"", {"Content-Length": str(2**30)})[0] == 413  # Before any of it is sent.
    assert call(demo, "/detect", (bytes(2**20) if part < 64 else b"0" for part in range(65)))[0] == 413
    assert call(demo, "/detect", PLAIN, {"Content-Type": "multipart/form-data; boundary=x"})[0] == 415
    for body in (b"", PLAIN[:200], f"{hub.url}/a.png".encode()):
        status, row = call(demo, "/detect?pictures=true", body)
        assert status == 422 and list(row) == ["error"]
    for path, body in (("upload", PLAIN), (f"file={hub.url}/a.png", None), (f"proxy={hub.url}/a.png", None)):
        assert call(demo, f"/gradio_api/{path}", body)[0] == 404
    assert hub.requests == []


def test_choosing_dropping_and_pasting(demo, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(demo)
    page.get_by_label("Image", exact=True).set_input_files({"name": "<b>.jpg", "mimeType": "", "buffer": SIGNED})
    page.get_by_text("<b>.jpg").wait_for()
    text = page.locator("#details").inner_text()
    assert text.startswith("Generated") and "Tool named: Painter" in text and "Intact: Yes" in text
    assert page.locator("#details i").count() == 3
    for way in ("drop", "paste"):
        page.evaluate(OFFER, [way, f"{way}.png", list(PLAIN)])
        page.get_by_text(f"{way}.png").wait_for()
        assert "No declaration was found" in page.locator("#details").inner_text()
    page.evaluate(OFFER, ["drop", "huge.png", 65 * 2**20])
    page.get_by_text("above the limit of 64 MiB").wait_for()
    assert requests == [demo, *[f"{demo}detect?pictures=true"] * 3] and set(page.events) == {"request"}


def test_without_gradio_the_message_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    done = cli("find-hf", "demo")
    assert done.code == 2 and "pip install '.[demo]'" in done.err


def test_a_space_runs_on_the_code_in_its_folder(cli, tiny_model, tmp_path):
    pytest.importorskip("gradio")
    space, export = tmp_path / "space", ["find-hf", "export", tiny_model, "--format=space", "--output"]
    assert cli(*export, space).code == 0 and cli(*export, space).code == 2
    assert cli(*export, tmp_path, "--overwrite").code == 2 and list(tmp_path.iterdir()) == [space]
    assert "sdk: gradio" in (space / "README.md").read_text() and not (space / "find_hf/shipped/default").exists()
    (space / "README.md").write_text("mine")
    assert cli(*export, space, "--overwrite").code == 0 and (space / "README.md").read_text() == "mine"
    required = (space / "requirements.txt").read_text()
    assert "transformers" in required and "find" not in required

    server = space / "find_hf/serving/server.py"
    server.write_text(server.read_text().replace("there is nothing here", "the Space's own copy"))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GRADIO"))}
    with subprocess.Popen([sys.executable, "app.py"], cwd=space, env=env, stdout=subprocess.PIPE, text=True) as app:
        try:
            url = app.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:") and "own copy" in call(url, "/other")[1]["error"]
            score = call(url, "/detect?pictures=true", PLAIN)[1]["score"]
        finally:
            app.kill()
    assert score == pytest.approx(Detector.load(tiny_model).score(PLAIN), abs=1e-4)


def test_a_baselines_space_carries_and_imports_its_code(cli, tmp_path):
    method = get_method("npr")
    for part in method.build(method.options()):
        part.save_pretrained(tmp_path / "npr")
    assert cli("find-hf", "export", tmp_path / "npr", "--format=space", "--output", tmp_path / "space").code == 0
    assert "import find_baselines.npr" in (tmp_path / "space/app.py").read_text()
    assert (tmp_path / "space/find_baselines/__init__.py").exists()
    assert not (tmp_path / "space/model/handler.py").exists()


def test_an_exported_model_serves_an_endpoint_without_the_package(cli, stack_model, tmp_path, hub):
    assert cli("find-hf", "export", stack_model, "--output", tmp_path).code == 0
    done = python("-c", ENDPOINT, base64.b64encode(PLAIN).decode(), f"{hub.url}/a.png", cwd=tmp_path)
    answers, refusal = json.loads(done.stdout)
    scores = [{one["label"]: one["score"] for one in answer}["generated"] for answer in answers]
    assert scores == pytest.approx([Detector.load(stack_model, precision="fp32").score(PLAIN)] * 2, abs=1e-4)
    assert "not a URL" in refusal and hub.requests == []
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert {*(tmp_path / "requirements.txt").read_text().split()} <= {*project["dependencies"]}
