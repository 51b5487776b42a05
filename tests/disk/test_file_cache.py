from find_hf.disk.cache import FileCache


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_it_stays_under_its_limit_and_keeps_what_is_in_use(tmp_path):
    cache = FileCache(tmp_path, 64_000)
    cache.put("in use", b"kept")
    for number in range(400):
        cache.put(str(number), bytes(400))
        assert cache.get("in use") == b"kept"
    assert 32_000 < sum(path.stat().st_size for path in files(tmp_path)) <= 64_000
    assert cache.get("0") is None and cache.get("399") == bytes(400)


def test_a_damaged_entry_is_a_miss(tmp_path):
    cache = FileCache(tmp_path, 64_000)
    cache.put("key", b"value")
    (path,) = files(tmp_path)
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    assert cache.get("key") is None
