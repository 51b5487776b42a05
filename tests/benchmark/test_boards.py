"""Which results share a board or a row, and how certain their figures are."""

from statistics import mean

import pytest
from drawn_scores import draw
from find_benchmark.analysis.boards import build_boards, measure
from find_benchmark.analysis.measurements import paired_difference
from find_benchmark.analysis.published import PUBLISHED, trained_as_published
from find_benchmark.run.header import DetectorInfo
from find_benchmark.run.results import read_results
from find_benchmark.run.score_files import write_packed
from stored import PAPER, store


def boards(folder):
    return build_boards(measure(read_results(folder)))


def test_protocols_and_data_never_share_a_board(tmp_path):
    for train, test, right in [("sd14", "sd14", 20), ("sd14", "adm", 10), ("adm", "sd14", 12), ("adm", "adm", 18)]:
        store(tmp_path, "find", right, train=train, test=test)
    for test in ("sd14", "adm"):
        store(tmp_path, "given", 16, test=test)
    store(tmp_path, "on other images", 20, data_revision="other")
    found = [
        (b.train_subsets, {s.title: round(s.figure("accuracy").value, 6) for s in b.measurements})
        for b in boards(tmp_path)
    ]
    assert found == [
        (("sd14", "adm"), {"find": 0.75}),
        (("sd14",), {"find": 0.75}),
        ((), {"given": 0.8}),
        ((), {"on other images": 1}),
    ]


def test_more_models_on_the_same_images_do_not_narrow_the_interval(tmp_path):
    def width(seeds):
        for seed in range(seeds):
            store(tmp_path, "find", 140, train="sd14", seed=seed, size=200)
        estimate = boards(tmp_path)[0].measurements[0].figure("accuracy")
        return estimate.high - estimate.low

    assert width(1) == pytest.approx(width(4), rel=0.15)


def test_a_paired_comparison_sees_what_separate_intervals_do_not(tmp_path, cli):
    store(tmp_path, "a", 130, size=200)
    store(tmp_path, "b", 120, size=200)
    a, b = boards(tmp_path)[0].measurements
    difference = paired_difference(a, b, "accuracy")
    assert a.figure("accuracy").low < b.figure("accuracy").value
    assert difference.value == pytest.approx(0.05) and difference.low > 0.01
    assert "+5.0 [" in cli("find-bench", "compare", tmp_path, "a", "b").out


def test_published_rows_add_up():
    assert all(
        mean(row["accuracy"]) == pytest.approx(row["mean"], abs=0.02)
        for row in PUBLISHED["table1"] + PUBLISHED["table3"]
    )


def test_only_the_papers_recipe_on_a_whole_subset_is_the_papers():
    def counts(name="paper", changes="", images=155_000, track="raw"):
        record = {"recipe": PAPER | {"name": name}, "images": {"real": images, "generated": 160_000}}
        fields = {"recipe": name + changes, "training_record": record, "train_track": track}
        return trained_as_published(DetectorInfo(name="find", kind="method", weights_sha256="", **fields))

    assert counts() and counts(changes=", noise.kinds=none, selection.on=val")
    assert not any([counts("quick"), counts(changes=", epochs=1"), counts(images=2000), counts(track="matched")])


def test_other_weights_or_recipes_are_never_averaged(tmp_path):
    def trained(skill, seed, images=9, **changes):
        record = {"method": "find", "recipe": PAPER | changes, "images": {"real": images}}
        draw(tmp_path, "m", skill, kind="method", train_subset="flux", seed=seed, training_record=record)

    trained(1, 0)
    trained(2, 1, a_key_of_a_later_release=1)
    assert [(s.title, s.seeds) for s in boards(tmp_path)[0].measurements] == [("m", [0, 1])]
    trained(3, 0)
    trained(4, 2, epochs=1)
    trained(5, 3, images=10)
    (board,) = boards(tmp_path)
    assert sorted(s.seeds for s in board.measurements) == [[0], [0, 1], [2], [3]] and len(set(board.titles)) == 4
    assert all(len(s.cells) == 3 * len(s.seeds) for s in board.measurements)


def test_an_import_for_each_track_is_one_detector(tmp_path):
    draw(tmp_path, "theirs", 1, source="imported")
    draw(tmp_path, "theirs", 2, source="imported", track="resaved")
    assert boards(tmp_path)[0].titles == ["theirs (imported)"]


def test_a_declared_subset_joins_its_methods_and_the_finished_models(tmp_path):
    declared = {"kind": "method", "source": "function", "train_subset": "flux"}
    draw(tmp_path, "Ours", 2, **declared)
    draw(tmp_path, "default", 3)
    assert [(b.train_subsets, sorted(b.titles)) for b in boards(tmp_path)] == [((), ["Ours", "default"])]
    for subset in ("flux", "dalle"):
        record = {"method": "find", "recipe": PAPER}
        draw(tmp_path, "find", 1, kind="method", train_subset=subset, training_record=record, weights_sha256=subset)
    assert [(b.train_subsets, sorted(b.titles)) for b in boards(tmp_path)] == [
        (("dalle", "flux"), ["find"]),
        (("flux",), ["Ours", "find"]),
        ((), ["Ours", "default"]),
    ]


def test_several_sources_count_each_cell_once(tmp_path, cli):
    for folder, name in [("all", "a"), ("all", "b"), ("one", "a"), ("two", "a"), ("two", "b")]:
        draw(tmp_path / folder, name, 2)
    write_packed(tmp_path / "two.parquet", read_results(tmp_path / "two"))
    together = cli("find-bench", "table", tmp_path / "one", tmp_path / "two.parquet")
    assert together.code == 0 and together.out == cli("find-bench", "table", tmp_path / "all").out


def test_data_sets_of_one_name_keep_their_own_boards(tmp_path):
    draw(tmp_path, "a", 2, families={"flux": 9})
    draw(tmp_path, "a", 2, families={"flux": 10})
    assert len({board.name for board in boards(tmp_path)}) == 2


def test_intervals_allow_for_a_shared_pool(tmp_path):
    """Nine copies of the same real images say no more about them than one, so the interval is not a third as wide."""
    draw(tmp_path, "a", 1, families=dict.fromkeys("abcdefghi", 5), kinds={"phone": 100})
    (measurement,) = boards(tmp_path)[0].measurements
    whole, one = measurement.figure("real_accuracy"), measurement.only(test_subset="a").figure("real_accuracy")
    assert whole.high - whole.low == pytest.approx(one.high - one.low, rel=0.15)


def test_one_image_is_no_real_gap(tmp_path):
    store(tmp_path, "a", 20)
    store(tmp_path, "b", 19)
    assert paired_difference(*boards(tmp_path)[0].measurements, "accuracy").low == 0
