"""The demo's server: Gradio in server mode, with a page and a route of our own.

Gradio's components store uploads on disk, and fetch any URL that is sent in place of one. So an image travels as the
body of a request, stays in memory, and Gradio's own routes are closed.
"""

import asyncio
import os
import warnings
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gradio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from ..errors import ImageError, ScoringError, UsageError
from ..scoring.detector import Detector
from ..scoring.rows import fields
from .page.pictures import row_with_pictures, sketch
from .page.template import render

MAX_BYTES = 64 * 2**20
_TOO_LARGE = f"the file is above the limit of {MAX_BYTES // 2**20} MiB"
_OPEN = {"/", "/detect", "/gradio_api/startup-events"}  # Gradio calls the last one as it starts.


def serve(detector: Detector, model: str, host: str | None = None, port: int | None = None) -> None:
    """Until it is interrupted. Without a `host`, Gradio takes loopback, or the address that a Space gives it."""
    if not hasattr(gradio, "Server"):
        raise UsageError(f"Gradio {gradio.__version__} is too old for the demo. Run: pip install --upgrade gradio")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    warnings.filterwarnings("ignore", module=r"PIL\.")  # They are about damaged metadata.
    # Each is named, since a variable of the environment could otherwise turn it on.
    off = dict.fromkeys(("share", "ssr_mode", "mcp_server", "pwa", "enable_monitoring", "run_history"), False)
    server = _create_server(detector, model)
    _, url, _ = server.launch(
        server_name=host, server_port=port, num_workers=0, quiet=True, prevent_thread_lock=True, **off
    )
    print(url, flush=True)
    server.get_blocks().block_thread()


def _create_server(detector: Detector, model: str) -> Any:
    server = gradio.Server()
    page = render(
        Path(__file__).parent / "page/upload.html", detector, model, max_bytes=MAX_BYTES, too_large=_TOO_LARGE
    )
    scorer = ThreadPoolExecutor(1)

    @server.middleware("http")
    async def close_other_routes(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if request.scope["path"] not in _OPEN:
            return _refusal(404, "there is nothing here: POST an image to /detect")
        return await proceed(request)

    @server.api_route("/", methods=["GET", "HEAD"])
    async def show_page() -> Response:
        return HTMLResponse(page)

    @server.post("/detect")
    async def detect(request: Request, pictures: bool = False) -> Response:
        if request.headers.get("content-type", "").startswith(("multipart/", "application/json")):
            return _refusal(415, "send the file itself as the body, as in: curl --data-binary @picture.jpg")
        try:
            if (data := await _body(request)) is None:
                return _refusal(413, _TOO_LARGE)
            return JSONResponse(await asyncio.wrap_future(scorer.submit(_answer, detector, data, pictures)))
        except ClientDisconnect:
            return _refusal(400, "the upload was cut off")
        except (ImageError, ScoringError) as error:
            return _refusal(422 if isinstance(error, ImageError) else 500, str(error))

    return server


async def _body(request: Request) -> bytes | None:
    """None as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    data = bytearray()
    async for part in request.stream():
        data += part
        if len(data) > MAX_BYTES:
            return None
    return bytes(data)


def _answer(detector: Detector, data: bytes, pictures: bool) -> dict[str, Any]:
    if not pictures:
        return fields(detector.assess(data))
    ((_, result),) = detector.examine([data], partial(sketch, views=detector.runtime.views))
    if isinstance(result, ImageError):
        raise result
    return row_with_pictures(result)


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
