"""What is fetched from the Hub, by count, on shards that are laid out and sorted as the GenImage mirror's are."""

import hashlib
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants, hf_hub_download

from find_hf.data import open_data
from find_hf.data.shards import PINNED, fetching
from find_hf.data.summary import summarise
from find_hf.errors import UsageError

REPO = "nebula/GenImage-arrow"
IMAGE_BYTES, ROWS, BATCH = 8000, 50, 25


def image(path):
    return hashlib.shake_128(path.encode()).digest(IMAGE_BYTES)


def shard(paths, form="arrow", draw=image):
    images = [draw(path) for path in paths]
    table = pa.table({"image": images, "label": [int("/ai/" in path) for path in paths], "image_path": paths})
    if "/train/" in paths[0]:
        table = table.append_column("md5", [[hashlib.md5(data).hexdigest() for data in images]])
    sink = io.BytesIO()
    if form == "parquet":
        pq.write_table(table, sink, row_group_size=BATCH, write_statistics=False)
    else:
        options = pa.ipc.IpcWriteOptions(compression="zstd" if form == "compressed" else None)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=BATCH)
    return sink.getvalue()


def serve(hub, form="arrow", draw=image):
    files = {}
    for top in ("ADM", "glide"):
        for split, kinds in (("train", ["nature", "nature", "ai", "ai"]), ("test", ["nature", "ai"])):
            for number, kind in enumerate(kinds):
                name = f"data/{split}/{top}/data-{number:05}-of-{len(kinds):05}.{form.replace('compressed', 'arrow')}"
                files[name] = shard([f"{top}/{split}/{kind}/{number}_{row}.png" for row in range(ROWS)], form, draw)
    hub.add("dataset", REPO, files, PINNED[REPO])
    return files


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))


def fetched(hub):
    """The bytes sent since the last call."""
    sent, hub.sent = hub.sent, []
    return sum(size for _, size in sent)


def read(images):
    rows = list(images)
    assert len(rows) == len(images) and all(row["image"]["bytes"] == image(row["id"]) for row in rows)
    return rows


@pytest.mark.parametrize("streaming", [False, True])
def test_a_sample_fetches_its_own_images_once(hub, streaming):
    serve(hub)
    sample = open_data(REPO, streaming=streaming).load("train", ["adm"]).sample(20)
    assert sample.revision and sample.content_id and len(set(sample.ids)) == len(set(sample.digests)) == 20
    assert all("train/ADM" in path for path, _ in hub.sent) and fetched(hub) < 0.02 * 200 * IMAGE_BYTES
    assert sample.download_size() == 20 * IMAGE_BYTES
    for start in range(0, 20, 4):
        read(sample.select(slice(start, start + 4)))
    assert fetched(hub) == 20 * IMAGE_BYTES and sample.download_size() == 0
    read(open_data(REPO, streaming=streaming).load("train", ["adm"]).sample(20).shuffled(1))
    assert not hub.sent


@pytest.mark.parametrize("form", ["arrow", "parquet"])
def test_ranks_and_epochs_share_one_download(hub, form):
    size = sum(len(data) for name, data in serve(hub, form).items() if "train/ADM" in name)

    def rank(number):
        images = open_data(REPO).load("train", ["adm"]).shuffled(0)
        return len(read(images.select(slice(number, None, 4))))

    with ThreadPoolExecutor(4) as ranks:
        assert sum(ranks.map(rank, range(4))) == 200
    # Parquet's reader takes the last 64 kB of a file for its footer.
    assert fetched(hub) <= 1.01 * size + (20 * 2**16 if form == "parquet" else 0)
    read(open_data(REPO).load("train", ["adm"]).shuffled(1))
    assert not hub.sent


def test_the_first_rows_come_before_the_rest_is_fetched(hub):
    serve(hub)
    images = open_data(REPO).load("train")
    fetched(hub)
    rows = iter(images)
    next(rows), rows.close()
    assert len(hub.sent) <= 12 and fetched(hub) < 260 * IMAGE_BYTES and images.download_size() >= 144 * IMAGE_BYTES


def test_parquet_is_fetched_by_row_group(hub):
    serve(hub, "parquet")
    chosen = open_data(REPO).load("train", ["adm"]).select([0, 3, 199])
    fetched(hub)
    expected = chosen.download_size()
    read(chosen)
    assert expected == pytest.approx(2 * BATCH * IMAGE_BYTES, rel=0.01) and expected <= fetched(hub) <= expected + 2**17


def test_a_compressed_stream_is_fetched_whole(hub):
    serve(hub, "compressed")
    read(open_data(REPO).load("test", ["glide"]))


def test_streaming_keeps_a_limited_number_of_images(hub, monkeypatch, tmp_path):
    serve(hub)
    monkeypatch.setattr(fetching, "STREAM_CACHE", 64 * IMAGE_BYTES)
    read(open_data(REPO, streaming=True).load("train"))
    assert 0 < sum(path.is_file() for path in tmp_path.glob("**/streamed/*/*")) <= 64 and not [
        *tmp_path.rglob("images")
    ]


@pytest.mark.parametrize("form", ["arrow", "parquet"])
def test_the_resolver_is_called_once_for_each_shard_until_its_address_expires(hub, form):
    def calls():
        return sum(method == "REDIRECT" for method, _ in hub.requests)

    serve(hub, form)
    hub.signature = "first"
    images = open_data(REPO).load("test", ["adm"])
    read(images.select(np.arange(0, 25, 2)))
    assert calls() == 2 and len(hub.sent) > 8
    read(open_data(REPO).load("test", ["adm"]).select(np.arange(50, 75, 2)))  # Its threads all start together.
    assert calls() == 3
    hub.signature = "second"
    read(images.select(np.arange(26, 50, 2)))
    assert calls() == 4


def test_a_mirror_that_redirects_only_downloads(hub):
    serve(hub)
    hub.signature, hub.redirected = "first", ["GET"]
    read(open_data(REPO).load("test", ["adm"]).select(np.arange(0, 100, 2)))
    assert sum(method == "REDIRECT" for method, _ in hub.requests) == 4


def test_copies_are_found_without_fetching_training_images(hub):
    serve(hub, draw=lambda path: image(path.replace("test/nature/0_7.", "train/nature/1_2.")))
    data = open_data(REPO)
    training = data.load("train", ["adm"])
    assert "adm     test   test" in summarise(data, ["adm"], ["adm"]) and fetched(hub) < 6 * IMAGE_BYTES
    (test,) = data.tests(["adm"], trained_on=[training]).values()
    assert test.left_out == {"real": 1, "generated": 0} and "ADM/test/nature/0_7.png" not in test.ids
    assert sum(size for path, size in hub.sent if "/train/" in path) == IMAGE_BYTES


def test_what_was_read_opens_offline(hub, monkeypatch):
    serve(hub)
    online = open_data(REPO).load("train", ["adm"]).sample(10)
    read(online)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    images = open_data(REPO).load("train", ["adm"])
    assert read(images.sample(10)) and images.sample(10).revision == online.revision and not hub.requests
    with pytest.raises(UsageError, match=r"cannot be fetched .*offline"):
        read(images)


def test_whole_shards_in_the_hubs_cache_open_offline(hub, monkeypatch):
    names = [name for name in serve(hub) if "ADM" in name]
    paths = [hf_hub_download(REPO, name, repo_type="dataset", revision=PINNED[REPO]) for name in names]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    images = open_data(REPO).load("train", ["adm"])
    assert len(read(images)) == 200 and images.download_size() == 0
    os.remove(paths[0])
    with pytest.raises(UsageError, match="only 3 of the 4"):
        open_data(REPO)
