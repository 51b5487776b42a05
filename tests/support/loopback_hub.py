"""A small Hub on loopback: as much of its HTTP interface as the real clients need to push and load."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_loopback_test_token"


@dataclass
class Repo:
    private: bool = False
    sdk: str | None = None
    commits: dict = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, changes, sha=None):
        files = {**(self.files if self.commits else {}), **changes}
        sha = sha or hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = {name: data for name, data in files.items() if data is not None}
        return sha


class LoopbackHub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.repos, self.requests, self.before_commit, self.plain_files = {}, [], None, {}
        # The bytes sent of each repository file. With a `signature`, files are served by a redirect that carries it.
        self.sent, self.signature = [], None
        # The methods that are redirected, and the kinds of request whose next one is told to wait.
        self.redirected, self.busy = ("GET", "HEAD"), set()

    def add(self, kind, name, files, sha=None):
        self.repos[kind, name] = Repo()
        self.repos[kind, name].commit(files, sha)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def respond(self):
        path = unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, path))
        self.authorised = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path in self.server.plain_files:
            return self.send(200, self.server.plain_files[path])
        if path == "/api/validate-yaml":
            return self.send(200, {})
        if path == "/api/whoami-v2":
            return self.send(200, {"name": "user", "auth": {}}) if self.authorised else self.refuse()
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        api = re.fullmatch(r"/api/(model|dataset|space)s/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)(?:/(.*))?)?", path)
        file = re.fullmatch(r"/(?:(dataset|space)s/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)", path)
        if not (api or file):
            return self.send(404, {"error": "Not found"})
        kind, name, action, revision, rest = (api or file).groups()
        if action in self.server.busy:
            self.server.busy.remove(action)
            return self.send(429, {"error": "Too many requests"}, {"Retry-After": 0})
        repo = self.server.repos.get((kind or "model", name))
        if repo is None or (repo.private and not self.authorised):
            return self.send(404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"})
        sha = repo.head if revision in (None, "main") else revision
        if sha not in repo.commits:
            return self.send(404, {"error": "Revision not found"}, {"X-Error-Code": "RevisionNotFound"})
        return getattr(self, (action or "revision").replace("-", "_"))(name, repo, sha, rest or "")

    do_GET = do_HEAD = do_POST = respond

    def create(self, request):
        if not self.authorised:
            return self.refuse()
        kind, name = request.get("type") or "model", f"{request.get('organization') or 'user'}/{request['name']}"
        url = f"{self.server.url}/{'' if kind == 'model' else kind + 's/'}{name}"
        if (kind, name) in self.server.repos:
            return self.send(409, {"error": "You already created this repo", "url": url})
        self.server.add(kind, name, {".gitattributes": b""})
        repo = self.server.repos[kind, name]
        repo.private, repo.sdk = request.get("private") or request.get("visibility") == "private", request.get("sdk")
        return self.send(200, {"url": url})

    def revision(self, name, repo, sha, _):
        siblings = [{"rfilename": file} for file in repo.commits[sha]]
        self.send(200, {"id": name, "sha": sha, "private": repo.private, "siblings": siblings})

    def tree(self, name, repo, sha, folder):
        recursive = "recursive=true" in self.path.lower()
        depth = len(folder.split("/")) if folder else 0
        entries = [
            entry
            for path, entry in _entries(repo.commits[sha]).items()
            if (not folder or path.startswith(f"{folder}/")) and (recursive or path.count("/") == depth)
        ]
        self.send(200, entries) if entries else self.send(404, {}, {"X-Error-Code": "EntryNotFound"})

    def paths_info(self, name, repo, sha, _):
        entries = _entries(repo.commits[sha])
        self.send(200, [entries[path] for path in parse_qs(self.body.decode())["paths"] if path in entries])

    def resolve(self, name, repo, sha, path):
        if (data := repo.commits[sha].get(path)) is None:
            return self.send(404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        headers = {"X-Repo-Commit": sha, "ETag": f'"{_oid(data)}"'}
        if self.server.signature and self.command in self.server.redirected:
            address, span = urlsplit(self.path), self.headers.get("Range", "")
            # As on the Hub, an address that was asked for with a range is signed for that range alone.
            if not address.query:
                self.server.requests.append(("REDIRECT", path))
                return self.send(302, b"", headers | {"Location": f"{address.path}?{self.server.signature}{span}"})
            if address.query not in (self.server.signature, self.server.signature + span):
                return self.send(403, {"error": "Request has expired"})
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
            self.server.sent.append((path, end + 1 - start))
            return self.send(
                206, data[start : end + 1], headers | {"Content-Range": f"bytes {start}-{end}/{len(data)}"}
            )
        self.server.sent.append((path, len(data) * (self.command == "GET")))
        return self.send(200, data, headers)

    def preupload(self, name, repo, sha, _):
        if not self.authorised:
            return self.refuse()
        files = json.loads(self.body)["files"]
        return self.send(
            200, {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
        )

    def commit(self, name, repo, sha, _):
        if not self.authorised:
            return self.refuse()
        hook, self.server.before_commit = self.server.before_commit, None
        if hook:
            hook()
        header, *operations = (json.loads(line) for line in self.body.splitlines())
        if header["value"].get("parentCommit", repo.head) != repo.head:
            return self.send(412, {"error": "A commit has happened since. Please refresh and try again."})
        changes = {
            op["value"]["path"]: base64.b64decode(op["value"]["content"]) if op["key"] == "file" else None
            for op in operations
        }
        sha = repo.commit(changes)
        return self.send(200, {"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha})

    def refuse(self):
        self.send(401, {"error": "Invalid credentials in Authorization header"})

    def send(self, status, body, headers=None):
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)


@lru_cache(maxsize=256)
def _oid(data):
    """A file that is too large to hold brings its own."""
    return getattr(data, "oid", None) or hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _entries(files):
    entries = {
        path: {"type": "file", "path": path, "size": len(data), "oid": _oid(data)} for path, data in files.items()
    }
    for path in files:
        while path := path.rpartition("/")[0]:
            entries[path] = {"type": "directory", "path": path, "size": 0, "oid": _oid(b"")}
    return entries
