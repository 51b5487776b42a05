"""`POST /detect` as OpenAPI describes it."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Row(BaseModel):
    """A row of `find-hf detect`, without its path. Fields that have no value are left out."""

    score: float = Field(description="From 0 to 1. Above 0.5 means generated.")
    label: Literal["real", "generated", "uncertain"]
    basis: Literal["pixels", "part", "metadata"] = Field(description="What decided the label.")
    probability: float | None = Field(None, description="The chance of generated, if a share `prior` of files is.")
    prior: float | None = None
    reason: str | None = Field(None, description="Why the label is uncertain.")
    provenance: dict[str, Any] | None = Field(None, description="What the file declares about its origin.")
    region: list[int] | None = Field(None, description="The left, top, right and bottom of what was scored.")
    parts: list[dict[str, Any]] | None = Field(None, description="Each panel or frame: score, label, region or time.")
    unjudgeable: bool | None = Field(None, description="With `pictures`: whether it is too small, flat or only text.")
    video: bool | None = Field(None, description="With `pictures`: true for a video.")
    pictures: dict[str, Any] | None = Field(
        None,
        description="With `pictures`: the upright `size`, a reduced `picture` as a data URL, and the `views` that the "
        "model examined. Each has its `size`, its `box`, and its own `picture` if the reduced one is too coarse. "
        "`parts` has a `size` and a `picture` for each of the row's parts.",
    )
    model: str
    model_sha256: str = Field(description="A hash of the model's weights, configuration and preprocessing.")


class Refusal(BaseModel):
    error: str


_REFUSALS = {
    401: "The token is missing or wrong.",
    403: "The Host or the Origin is foreign.",
    408: "The upload is too slow.",
    413: "The file is too large.",
    415: "The body is a form or JSON.",
    422: "The file cannot be read, or has too many pixels.",
    500: "The model or the machine failed.",
    503: "The model is loading, or the service is full. Wait as long as Retry-After says.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {200: {"model": Row}}
RESPONSES |= {status: {"model": Refusal, "description": text} for status, text in _REFUSALS.items()}
FILE_AS_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
