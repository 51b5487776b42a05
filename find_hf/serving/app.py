"""The routes. A file is the body of its request and stays in memory: a form's parser would spool it to disk."""

import logging
import time
import traceback
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Receive, Scope, Send

from ..errors import UsageError
from .access import has_token, is_foreign
from .decoding import Abandoned
from .metrics import Metrics
from .page.template import render
from .schema import FILE_AS_BODY, RESPONSES
from .scorer import Scorer
from .settings import MIB, Settings
from .uploads import Uploads, busy

logger = logging.getLogger(__name__)
_HERE = Path(__file__).parent


class Service:
    """An ASGI application, which answers from the start and scores after `set_ready`."""

    def __init__(self, settings: Settings, on_loopback: bool) -> None:
        self._settings, self._checks_host = settings, on_loopback or bool(settings.hosts)
        self._scorer: Scorer | None = None
        self._uploads, self._locked_page = Uploads(settings), (_HERE / "locked.html").read_bytes()
        self._metrics = Metrics(lambda: self._scorer.files if self._scorer else 0, lambda: self._uploads.held)
        # FastAPI's pages of documentation would load their scripts from another host.
        api = self._api = FastAPI(title="find-hf", version="1", docs_url=None, redoc_url=None, redirect_slashes=False)
        documented = [Depends(HTTPBearer(auto_error=False))] if settings.token else []
        api.post("/detect", responses=RESPONSES, openapi_extra=FILE_AS_BODY, dependencies=documented)(self.detect)
        api.get("/metrics", response_class=Response, dependencies=documented)(self.metrics)
        api.get("/health", responses={503: RESPONSES[503]})(self.health)
        api.head("/health", include_in_schema=False)(self.health)
        api.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)(self.page)
        for kind in (HTTPException, RequestValidationError):
            api.add_exception_handler(kind, _refuse)

    def set_ready(self, scorer: Scorer) -> None:
        detector, stored = scorer.detector, scorer.detector.stored
        assert stored
        limit = {"max_bytes": self._settings.file_mib * MIB, "too_large": self._settings.too_large}
        self._page = render(_HERE / "page/upload.html", detector, stored.name, **limit)
        self._model = {"model": stored.name, "model_sha256": stored.sha256}
        self._metrics.model.info(self._model | {"precision": detector.runtime.precision})
        self._scorer = scorer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refuse_entry(Request(scope))
        if refusal and scope["path"] == "/detect":
            self._metrics.responses.labels(refusal.status_code).inc()
        await (refusal or self._api)(scope, receive, send)

    def _refuse_entry(self, request: Request) -> Response | None:
        headers, path, token = request.headers, request.scope["path"], self._settings.token
        if self._checks_host and is_foreign(headers, self._settings):
            return _refusal(HTTPException(403, "the Host or Origin is foreign; name a proxy's host in FIND_HF_HOSTS"))
        if not token or path == "/health" or has_token(headers, token):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if path == "/" and "authorization" not in headers:
            return HTMLResponse(self._locked_page, 401, challenge)
        return _refusal(HTTPException(401, "the bearer token is missing or wrong", challenge))

    async def health(self) -> Response:
        """200 once the model is ready, however full the service is. It needs no token."""
        self._ready()
        return JSONResponse({"status": "ready"})

    async def metrics(self) -> Response:
        """For Prometheus."""
        return Response(generate_latest(self._metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def page(self) -> Response:
        self._ready()
        return HTMLResponse(self._page)

    async def detect(self, request: Request, pictures: bool = False) -> Response:
        """Score the image or video that is the request's body. `pictures` adds what the page draws."""
        start = time.monotonic()
        try:
            if request.headers.get("content-type", "").lower().startswith(("multipart/", "application/json")):
                raise HTTPException(415, "send the file itself as the body, as in: curl --data-binary @picture.jpg")
            scorer = self._ready()
            scorer.check_room()
            async with self._uploads.receiving(request) as data:
                row = await scorer.score(data, pictures, request.receive)
            response: Response = JSONResponse(row | self._model)
            self._metrics.count(row, time.monotonic() - start)
        except Exception as error:
            response = _refusal(error)
            _release(error)
        self._metrics.responses.labels(response.status_code).inc()
        logger.info("POST /detect %d %.3f s", response.status_code, time.monotonic() - start)
        return response

    def _ready(self) -> Scorer:
        if not self._scorer:
            raise busy("the model is loading")
        return self._scorer


async def _refuse(_: Request, error: Exception) -> Response:
    return _refusal(error)


def _refusal(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = "there is nothing here: POST an image to /detect" if error.status_code == 404 else error.detail
        return JSONResponse({"error": message}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return JSONResponse({"error": "pictures must be true or false"}, 422)
    if isinstance(error, Abandoned | ClientDisconnect):
        return JSONResponse({"error": "the client has gone"}, 499)
    # Only our own messages are known not to quote the file.
    message = str(error) if isinstance(error, UsageError) else f"the file was not scored: {type(error).__name__}"
    logger.error("%s\n%s", message, "".join(traceback.format_tb(error.__traceback__)))
    return JSONResponse({"error": message}, 500)


def _release(error: BaseException) -> None:
    """Its frames hold the upload and, through futures, the error itself, which would keep both until a collection."""
    traceback.clear_frames(error.__traceback__)
    error.__traceback__ = None
