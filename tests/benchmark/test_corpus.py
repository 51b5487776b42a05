"""Rebuilding the corpus from its manifest, and the manifest itself."""

import hashlib
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from find_benchmark import corpus, sample
from find_benchmark.corpus import fetching
from find_benchmark.corpus.fetching import read_manifest
from loopback_hub import Handler

FILES = {"z/it's #1, é.JPG": b"first", "b.png": b"second", "a.webp": b"third"}
FIRST, SECOND, THIRD = (
    f"images/{hashlib.sha256(data).hexdigest()[:16]}{suffix}"
    for data, suffix in zip(FILES.values(), (".jpg", ".png", ".webp"), strict=True)
)
LABELS = f"""path,label,generator,split,group,kind
{FIRST},real,,train,owner,phone
{SECOND},generated,flux,test,other,flux-1
{THIRD},real,,train,owner,scan
"""


def write_manifest(path, commit):
    facts = ["real,,phone,train,owner", "generated,flux,flux-1,test,other", "real,,scan,train,owner"]
    lines = ["label,generator,kind,split,group,source_repo,source_commit,source_path,sha256"]
    for fact, (name, data) in zip(facts, FILES.items(), strict=True):
        lines.append(f'{fact},owner/name,{commit},"{name}",{hashlib.sha256(data).hexdigest()}')
    path.write_text("\n".join(lines), encoding="utf-8")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def rebuild(cli, hub, folder, tmp_path, monkeypatch):
    write_manifest(tmp_path / "manifest.csv", "abc")
    monkeypatch.setattr(corpus, "MANIFEST", tmp_path / "manifest.csv")
    hub.plain_files = {f"/owner/name/abc/{name}": data for name, data in FILES.items()}
    return lambda *options: cli("find-bench", "corpus", folder, "--source", hub.url, *options)


def listed(folder):
    return [entry["path"] for entry in read_manifest(folder / "labels.csv")]


def test_files_are_named_by_hash_and_listed_in_the_manifests_order(rebuild, folder):
    done = rebuild()
    assert done.code == 0 and done.out == f"{folder / 'labels.csv'}\n"
    assert (folder / "labels.csv").read_text() == LABELS
    assert [(folder / path).read_bytes() for path in listed(folder)] == list(FILES.values())


def test_clips_are_fetched_on_request_and_listed_apart(rebuild, folder, monkeypatch):
    monkeypatch.setattr(corpus, "CLIPS", shutil.copy(corpus.MANIFEST, corpus.MANIFEST.with_name("clips.csv")))
    assert rebuild("--clips").code == rebuild("--clips").code == 0 and not (folder / "labels.csv").exists()
    assert (folder / "clips.csv").read_text() == LABELS.replace("images/", "clips/")


def test_wrong_and_missing_files_are_left_out_until_a_rerun_gets_them(rebuild, hub, folder):
    served = dict(hub.plain_files)
    hub.plain_files["/owner/name/abc/b.png"] = b"changed"
    del hub.plain_files["/owner/name/abc/a.webp"]
    done = rebuild()
    assert done.code == 1 and "b.png does not have the expected SHA-256" in done.err
    assert "owner/name/a.webp: HTTP Error 404" in done.err
    assert listed(folder) == [FIRST] and list((folder / "images").iterdir()) == [folder / FIRST]

    hub.plain_files, hub.requests = served, []
    assert rebuild().code == 0 and len(hub.requests) == 2 and (folder / "labels.csv").read_text() == LABELS


def test_a_file_changed_on_disk_is_reported_and_neither_listed_nor_replaced(rebuild, folder):
    rebuild()
    (folder / FIRST).write_bytes(b"edited")
    done = rebuild()
    assert done.code == 1 and "is another file" in done.err
    assert listed(folder) == [SECOND, THIRD] and (folder / FIRST).read_bytes() == b"edited"


def test_splits_are_fetched_alone_and_add_up(rebuild, hub, folder):
    assert rebuild("--split", "test").code == 0 and listed(folder) == [SECOND] and len(hub.requests) == 1
    assert rebuild("--split", "train").code == 0 and (folder / "labels.csv").read_text() == LABELS
    assert rebuild("--split", "dev").code == 2


@pytest.mark.parametrize("text", ["path,label\ncat.jpg,real\n", LABELS + "mine/cat.jpg,real,,train,me,phone\n"])
def test_a_users_own_labels_are_not_replaced(text, rebuild, hub, folder):
    folder.mkdir()
    (folder / "labels.csv").write_text(text)
    assert rebuild().code == 2 and (folder / "labels.csv").read_text() == text and not hub.requests


def test_a_failing_connection_stops_the_run_but_deleted_files_do_not(rebuild, hub, monkeypatch):
    def time_out(*_, **__):
        raise TimeoutError("timed out")

    monkeypatch.setattr(fetching, "MAX_FAILURES_IN_A_ROW", 2)
    hub.plain_files = {}
    assert rebuild().code == 1
    monkeypatch.setattr("find_hf.github.HTTPAdapter.send", time_out)
    done = rebuild()
    assert done.code == 2 and "2 files in a row" in done.err and "timed out" in done.err


@pytest.mark.parametrize("command", ["corpus", "sample"])
@pytest.mark.parametrize(("headers", "waits"), [({"Retry-After": 45}, [45] * 3), ({}, [2, 4])])
def test_a_download_waits_when_told(command, headers, waits, rebuild, cli, hub, folder, tmp_path, monkeypatch):
    row = f"b.png,,owner/name,abc,b.png,{hashlib.sha256(b'second').hexdigest()}"
    (tmp_path / "sample.csv").write_text(f"path,change,source_repo,source_commit,source_path,sha256\n{row}")
    monkeypatch.setattr(sample, "MANIFEST", tmp_path / "sample.csv")
    refusals, slept, respond = [429, 429, 503], [], Handler.do_GET

    def limited(self):
        return self.send(refusals.pop(0), {}, headers) if refusals and "b.png" in self.path else respond(self)

    monkeypatch.setattr(Handler, "do_GET", limited)
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=slept.append))
    assert cli("find-bench", command, folder, "--source", hub.url).code == 0 and slept == waits
    assert b"second" in [path.read_bytes() for path in folder.rglob("*.png")]


@pytest.mark.parametrize("options", [[], ["--bare"]])
def test_clones_are_read_at_the_manifests_commit(options, rebuild, hub, folder, tmp_path):
    def git(*arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *settings, *arguments], cwd=tmp_path / "origin", text=True).strip()

    (tmp_path / "origin/z").mkdir(parents=True)
    (tmp_path / "clones").mkdir()
    for name, data in FILES.items():
        (tmp_path / "origin" / name).write_bytes(data)
    git("init")
    git("add", ".")
    git("commit", "-m", "Add")
    write_manifest(corpus.MANIFEST, git("rev-parse", "HEAD"))
    git("rm", "b.png")
    git("commit", "-m", "Remove")

    done = rebuild("--clones", tmp_path / "clones")
    assert done.code == 1 and "owner+name" in done.err
    git("clone", *options, ".", tmp_path / "clones/owner+name/repo")
    assert rebuild("--clones", tmp_path / "clones").code == 0 and not hub.requests
    assert (folder / "labels.csv").read_text() == LABELS and (folder / SECOND).read_bytes() == b"second"


def test_the_blind_test_is_of_new_publishers():
    entries = read_manifest(corpus.MANIFEST)
    blind = [entry for entry in entries if entry["split"] == "test"]
    known = {entry["source_repo"].partition("/")[0] for entry in entries if entry["split"] != "test"}
    assert len(blind) >= 1200 and len({entry["group"] for entry in blind}) >= 40
    assert known.isdisjoint(entry["source_repo"].partition("/")[0] for entry in blind)


def test_the_manifests_keep_their_splits_and_the_sample_apart():
    entries = read_manifest(corpus.MANIFEST)
    names = {entry["sha256"][:16] for entry in entries}
    assert len(names) == len(entries)
    assert names.isdisjoint(entry["sha256"][:16] for entry in read_manifest(sample.MANIFEST))
    for column in ("group", "source_repo"):
        assert len({(entry[column], entry["split"]) for entry in entries}) == len({entry[column] for entry in entries})
    for entry in entries:
        assert entry["label"] == ("generated" if entry["generator"] else "real") and entry["kind"] and entry["licence"]
        assert re.fullmatch("[0-9a-f]{40} [0-9a-f]{64}", f"{entry['source_commit']} {entry['sha256']}")


def test_the_docs_count_what_the_manifest_holds():
    counts = Counter()
    for entry in read_manifest(corpus.MANIFEST):
        counts.update([(entry["label"], entry["split"]), (entry["generator"] or entry["kind"], entry["split"])])
    page = (Path(__file__).parents[2] / "docs/corpus.md").read_text(encoding="utf-8").replace(",", "")
    rows = re.findall(r"^\| `([\w-]+)` \| (\d+) \| (\d+) \| (\d+) \|", page, re.MULTILINE)
    splits = ("train", "val", "test")
    stated = {(row[0], split): int(n) for row in rows for split, n in zip(splits, row[1:], strict=True)}
    assert Counter(stated) == counts
