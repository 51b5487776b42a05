"""Bounds on connections that wait for their clients. uvicorn has none for unfinished headers or unread answers."""

import asyncio
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from .settings import Settings

Address = tuple[str, int]


class Connections:
    """A connection is closed when its client's time is up, or if it has waited the longest of too many.

    Refusing the newest instead would lock out the health check.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._transports: dict[Address, asyncio.Transport] = {}
        self._timers: dict[Address, asyncio.TimerHandle] = {}

    def protocol(self) -> type[asyncio.Protocol]:
        connections = self

        class Protocol(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                self._address = tuple(transport.get_extra_info("peername") or ())[:2]
                connections._transports[self._address] = transport
                connections._wait(self._address)

            def connection_lost(self, error: Exception | None) -> None:
                connections._stop_waiting(self._address)
                connections._transports.pop(self._address, None)
                super().connection_lost(error)

        return Protocol

    def around(self, app: ASGIApp) -> ASGIApp:
        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            address, has_more = tuple(scope["client"] or ()), True

            async def timed_receive() -> Message:
                nonlocal has_more
                if has_more:  # Twice the time, so that the application's own timeout comes first and is explained.
                    self._wait(address, 2)
                message = await receive()
                if has_more and not (has_more := message.get("more_body", False)):
                    self._stop_waiting(address)
                return message

            async def timed_send(message: Message) -> None:
                """An early refusal ends only when the upload has, since closing before would lose it on the way."""
                nonlocal has_more
                self._wait(address)
                if has_more and message["type"] == "http.response.body" and not message.get("more_body"):
                    await send({**message, "more_body": True})
                    while has_more:
                        has_more = (await receive()).get("more_body", False)
                    message = {"type": "http.response.body"}
                await send(message)

            await app(scope, timed_receive, timed_send)

        return timed

    def _wait(self, address: Any, times: int = 1) -> None:
        self._stop_waiting(address)
        if address in self._transports:
            delay = times * self._settings.timeout
            self._timers[address] = asyncio.get_running_loop().call_later(delay, self._close, address)
        if len(self._timers) > self._settings.connections:
            self._close(next(iter(self._timers)))

    def _stop_waiting(self, address: Any) -> None:
        if timer := self._timers.pop(address, None):
            timer.cancel()

    def _close(self, address: Address) -> None:
        self._stop_waiting(address)
        self._transports.pop(address).abort()
