"""The service's token and limits. They come from the environment, so that an exported service takes the same ones."""

import os
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from ..errors import UsageError
from ..images.formats import MAX_PIXELS

MIB = 2**20


class Settings(BaseModel):
    """Each is read from `FIND_HF_` and its name in capitals.

    Attributes:
        token: An empty one is refused, since a secret that failed to arrive must not leave the service open.
        hosts: The names, with commas between, under which a proxy offers the service.
        held_mib: For all uploads together. It is raised to twice `file_mib`, which one upload can need.
        queue: How many files may wait beside those that are being worked on.
        timeout: Seconds for a request's headers, for each MiB of its body, and for taking the answer.
        connections: How many may wait for their clients. A further one displaces the oldest.
    """

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    token: str | None = Field(None, min_length=1, repr=False)
    hosts: str = ""
    file_mib: PositiveInt = 64
    held_mib: PositiveInt = 256
    megapixels: int = Field(65, ge=1, le=MAX_PIXELS // 10**6)
    queue: NonNegativeInt = 32
    timeout: PositiveFloat = 20
    connections: PositiveInt = 512

    @classmethod
    def from_environment(cls) -> Self:
        values = {name: os.environ.get(f"FIND_HF_{name.upper()}") for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"FIND_HF_{str(first['loc'][0]).upper()}: {first['msg']}.") from None

    @property
    def too_large(self) -> str:
        return f"the file is above the limit of {self.file_mib} MiB"
