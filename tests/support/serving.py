"""A service on loopback, and a client for it."""

import http.client
import json
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from find_hf import Detector
from find_hf.serving.server import listen, running
from find_hf.serving.settings import Settings


@contextmanager
def service(model, listener=None, **settings):
    """Its address. `model` is a folder, or a function that loads a detector."""
    load = model if callable(model) else partial(Detector.load, model, precision="fp32")
    with listener or listen("127.0.0.1", [0]) as listener, running(load, listener, Settings(**settings)) as url:
        yield url


@contextmanager
def started(*command, **options):
    """A process that serves, with the `url` that it printed."""
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("http://127.0.0.1:")
            yield process
        finally:
            process.kill()


def call(url, path, body=None, headers=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return _read(connection.getresponse())


def connect(url, data=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=600)
    connection.sendall(data)
    return connection


def upload(url, data, length=None):
    """A connection that has sent `data`, of a body of `length` bytes."""
    return connect(
        url, b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (length or len(data)) + data
    )


def answer(connection):
    with connection, closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return _read(response)


def metric(url, name, **labels):
    samples = (one for family in text_string_to_metric_families(call(url, "/metrics").text) for one in family.samples)
    return sum(one.value for one in samples if one.name == f"find_hf_{name}" and labels.items() <= one.labels.items())


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("It never happened.")


def _read(response):
    text = response.read().decode()
    row = json.loads(text) if response.headers.get_content_type() == "application/json" else None
    return SimpleNamespace(status=response.status, headers=response.headers, text=text, row=row)
