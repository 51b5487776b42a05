"""Running the service. It listens while the model loads, and finishes its requests before it ends."""

import logging
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import uvicorn

from ..errors import UsageError
from ..scoring.detector import Detector
from ..scoring.processes import Processes
from .access import is_loopback
from .app import Service
from .connections import Connections
from .scorer import Scorer
from .settings import Settings

logger = logging.getLogger(__name__)


def serve(load: Callable[[], Detector], host: str, ports: Iterable[int]) -> None:
    """On the first of `ports` that is free, until SIGTERM or Ctrl-C. Prints the address once the model is ready."""
    settings = Settings.from_environment()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, ports) as listener, running(load, listener, settings) as url:
        print(url, flush=True)
        while listener.fileno() >= 0:
            time.sleep(0.5)


def listen(host: str, ports: Iterable[int]) -> socket.socket:
    for port in ports:
        try:
            family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 if it has both.
            listener = socket.create_server(address, family=family)
        except OSError as error:
            problem = f"Cannot listen on {host}, port {port}: {error.strerror}."
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets.
            return listener
    raise UsageError(problem)


@contextmanager
def running(load: Callable[[], Detector], listener: socket.socket, settings: Settings) -> Iterator[str]:
    """The address of a service that is ready, and runs until the block ends."""
    host, port = listener.getsockname()[:2]
    if not is_loopback(host) and not settings.token:
        logger.warning("Anyone who can reach this port can use the service. Set FIND_HF_TOKEN to require a token.")
    service, connections = Service(settings, is_loopback(host)), Connections(settings)
    config = uvicorn.Config(
        connections.around(service),
        http=connections.protocol(),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # It would hold whatever a client puts in the address.
        proxy_headers=False,
        backlog=256,  # These are accepted at once, and must fit beside the others in 1,024 open files.
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    with Processes() as processes:
        thread.start()
        try:
            service.set_ready(Scorer(load(), processes, settings))
            yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        finally:
            server.should_exit = True
            thread.join()
