"""The model that `robust` builds: two views, early exits, and a memory that lets it be taught."""

import json

import numpy as np
import pytest
import torch
from cascades import PICTURES, cascade
from helpers import TINY, TINY_ARGS, picture, write_classes
from hypothesis import given, strategies as st
from transformers import AutoModel, pipeline

from find_hf import Detector, NoiseAugmentingCollator
from find_hf.backbones import build_find
from find_hf.errors import UsageError
from find_hf.model.cascade_find import CascadeHead
from find_hf.model.heads_find import combine
from find_hf.model.tokens_find import through
from find_hf.recipes.probe import ProbeSettings
from find_hf.storage.openvino_core import core
from find_hf.training.probe.features import Features
from find_hf.training.probe.fit import fit_heads
from find_hf.training.probe.logistic import standardise
from find_hf.training.probe.planning import Form
from find_hf.training.probe.teaching import remember, teach


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Its folder, its input for `PICTURES`, and the logits with every stage run."""
    (model, processor), folder = cascade(), tmp_path_factory.mktemp("cascade")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    pixels = processor(PICTURES, return_tensors="pt").pixel_values
    return folder, pixels, model.head(model.features(pixels)).detach()


def test_exits_save_work_and_a_score_depends_on_its_image_alone(saved):
    (model, _), (_, pixels, expected), seen = cascade(), saved, []
    model.backbone.blocks[1].register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    torch.testing.assert_close(model(pixels).logits, expected, atol=1e-4, rtol=0)
    whole, crop = seen
    assert 0 < crop < whole < len(pixels)
    torch.testing.assert_close(torch.cat([model(one[None]).logits for one in pixels]), expected, atol=1e-4, rtol=0)


def test_a_compiled_model_keeps_its_exits_and_its_graphs_serve_every_batch_size(saved, monkeypatch):
    """The graphs are traced and then run as they are, since generating their code takes minutes."""
    graphs, seen, compile = [], [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return lambda *inputs: (outputs := graph.forward(*inputs), seen.append(len(outputs[0])))[0]

    monkeypatch.setattr(torch, "compile", lambda part, **options: compile(part, **options, backend=backend))
    detector = Detector.load(saved[0], device="cpu", precision="fp32", batch_size=12, compile=True)
    expected = saved[2].softmax(1)[:, 1].tolist()
    assert list(detector.score_many(PICTURES)) == pytest.approx(expected, abs=1e-4)
    assert seen[0] == 12 > seen[-1]
    for count in range(1, 12):
        assert list(detector.score_many(PICTURES[:count])) == pytest.approx(expected[:count], abs=1e-4)
    assert len(graphs) <= 3


@pytest.mark.parametrize("args", [{}, {"qkv_bias": False}, {"qk_norm": True}, {"init_values": 0.5}])
def test_the_class_token_alone_comes_out_as_among_all_tokens(args):
    torch.manual_seed(0)
    vit, tokens = build_find(pretrained=False, backbone_args=TINY_ARGS | args)[0].backbone, torch.randn(3, 17, 32)
    for parameter in vit.parameters():
        parameter.data.normal_(std=0.3)
    torch.testing.assert_close(through(vit, 1, tokens, class_token_only=True)[:, 0], vit.blocks[0](tokens)[:, 0])
    vit.blocks[0].attn.qkv = torch.nn.Sequential(vit.blocks[0].attn.qkv, torch.nn.Tanh())  # As an adapter wraps it.
    torch.testing.assert_close(through(vit, 1, tokens, class_token_only=True)[:, 0], vit.blocks[0](tokens)[:, 0])


VITS = [
    ("vit_base_patch32_clip_224.openai", {}),
    ("vit_tiny_patch16_224", {}),
    ("vit_small_patch14_reg4_dinov2", {}),
    ("deit_tiny_distilled_patch16_224", {}),
    ("vit_base_patch16_siglip_224", {}),
    ("vit_tiny_patch16_224", {"class_token": False, "global_pool": "avg", "reg_tokens": 2}),
]


@given(st.sampled_from(VITS), st.integers(1, 25), st.data())
def test_any_vit_serves_a_cascade_on_any_of_its_blocks(vit, depth, data):
    blocks = st.sets(st.integers(1, depth), min_size=1).map(sorted)
    chosen = data.draw(st.fixed_dictionaries({}, optional={"whole_blocks": blocks, "crop_blocks": blocks}))
    if "whole_blocks" in chosen and data.draw(st.booleans()):
        chosen["exits"] = sorted(data.draw(st.sets(st.sampled_from(chosen["whole_blocks"]))))
    torch.manual_seed(0)
    args = TINY_ARGS | vit[1] | {"depth": depth}
    model, processor = build_find(vit[0], pretrained=False, backbone_args=args, cascade=chosen or True)
    assert model.config.exits_early and model.config.cascade.items() >= chosen.items()

    pixels, head = processor(PICTURES, return_tensors="pt").pixel_values, model.eval().head
    timms, wanted = model.backbone, [number - 1 for number in model.cascade.crop_blocks]
    tokens = timms.forward_intermediates(pixels[:, 1], wanted, return_prefix_tokens=True, output_fmt="NLC")[1]
    tokens = tokens if timms.num_prefix_tokens else [(patches, None) for patches in tokens]
    seen = [patches.mean(1) if timms.cls_token is None else prefix[:, 0] for patches, prefix in tokens]
    expected = torch.cat([torch.nn.functional.layer_norm(one, [32]) for one in seen], dim=1)
    features = model.features(pixels).detach()
    torch.testing.assert_close(features[:, -expected.shape[1] :], expected, atol=1e-3, rtol=0)
    head.weight.data.normal_(std=5)
    head.bounds.copy_(head.margins(features).detach().quantile(torch.tensor([0.2, 0.8]), dim=0).T[:-1])
    torch.testing.assert_close(model(pixels).logits, head(features), atol=0.02, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cascade": {"whole_blocks": [1, 3]}}, "from 1 to 2"),
        ({"cascade": {"crop_blocks": [2, 1]}}, "rising order"),
        ({"cascade": {"crop_blocks": []}}, "crop_blocks must"),
        ({"cascade": {"whole_blocks": [2], "exits": [1]}}, "among its whole_blocks"),
        ({"cascade": {"exits": [1]}, "crops": 2}, "one crop"),
        ({"cascade": {"exits": [1]}, "backbone": "test_resnet", "backbone_args": {}}, "plain ViTs"),
    ],
)
def test_blocks_that_cannot_be_built_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        build_find(**{"pretrained": False, "backbone_args": TINY_ARGS} | options)


def test_a_score_does_not_jump_at_an_exit():
    margins = torch.stack([torch.linspace(-3, 3, 6001), torch.full((6001,), 9.0)], dim=1)
    combined = combine(margins, torch.tensor([[-1.0, 1.0]]))
    assert (combined[0], combined[3000], combined[-1]) == (-3, 9, 3) and combined.diff().abs().max() < 0.05


@pytest.mark.parametrize("runtime", ["torch", "openvino"])
def test_each_runtime_and_the_pipeline_give_one_score(saved, runtime):
    folder, _, logits = saved
    expected = pytest.approx(logits.softmax(1)[:, 1].tolist(), abs=1e-4)
    assert list(Detector.load(folder, precision="fp32", runtime=runtime).score_many(PICTURES)) == expected
    piped = pipeline("image-classification", model=str(folder), device="cpu")(PICTURES, batch_size=5)
    assert [{row["label"]: row["score"] for row in rows}["generated"] for rows in piped] == expected


@pytest.mark.parametrize("runtime", ["torch", "openvino"])
def test_each_runtime_tells_whose_crop_was_never_read(saved, runtime):
    (model, _), (folder, pixels, _) = cascade(), saved
    spoilt = torch.stack([pixels[:, 0], torch.full_like(pixels[:, 1], torch.nan)], dim=1)
    expected = model(spoilt).logits.isfinite().all(1).tolist()
    examined = Detector.load(folder, precision="fp32", runtime=runtime).examine(PICTURES)
    assert [found.stopped_early for _, found in examined] == expected and {*expected} == {False, True}


@pytest.mark.parametrize("format", ["onnx", "openvino"])
def test_the_exports_give_that_score(saved, format, cli, tmp_path):
    import onnxruntime

    folder, pixels, expected = saved
    assert cli("find-hf", "export", folder, "--format", format, "--output", tmp_path).code == 0
    if format == "onnx":
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        found = [session.run(None, {"pixel_values": part.numpy()})[0] for part in pixels.split([1, 1, 1, 9])]
        spoilt = torch.stack([pixels[:, 0], torch.full_like(pixels[:, 1], torch.nan)], dim=1)
        stopped = np.isfinite(session.run(None, {"pixel_values": spoilt.numpy()})[0]).all(1).tolist()
        assert stopped == cascade()[0](spoilt).logits.isfinite().all(1).tolist() and any(stopped)
    else:
        graph = core.compile_model(tmp_path / "model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        found = [graph(part.numpy())[0] for part in pixels.split([1, 1, 1, 9])]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-3)
    assert (tmp_path / "regions_find.py").is_file()


def test_hidden_states_and_feature_extraction(saved):
    (model, _), (folder, pixels, _) = cascade(), saved
    states = model(pixels, output_hidden_states=True).hidden_states
    assert [state.shape for state in states] == [(12, 2 * 17, 32)] * 5 and model(pixels).hidden_states is None
    bare, report = AutoModel.from_pretrained(folder, output_loading_info=True)
    torch.testing.assert_close(bare(pixels).last_hidden_state, states[-1])
    (pooled,) = pipeline("image-feature-extraction", model=str(folder), device="cpu")(PICTURES[0], pool=True)
    assert pooled == pytest.approx(model.features(pixels)[0].tolist(), abs=1e-4) and not any(report.values())


@pytest.mark.parametrize("options", [{"cascade": True}, {"feature_blocks": [1, 2]}, {}])
def test_gradient_checkpointing_keeps_the_gradients_and_stores_less(options):
    model, processor = build_find(pretrained=False, backbone_args=TINY_ARGS | {"depth": 4}, **options)
    pixels, found = processor(PICTURES[:2], return_tensors="pt").pixel_values, []
    for _ in range(2):
        stored = []
        with torch.autograd.graph.saved_tensors_hooks(lambda one, own=stored: own.append(one) or one, lambda one: one):
            loss = model.train()(pixels, labels=torch.tensor([0, 1])).loss
        found.append((len(stored), torch.autograd.grad(loss, list(model.parameters()))))
        model.gradient_checkpointing_enable()
    torch.testing.assert_close(found[0][1], found[1][1])
    assert found[1][0] < found[0][0]


def test_the_collator_gives_a_cascade_random_views_to_train_on_and_scorings_views_to_evaluate_on(saved):
    collator, examples = NoiseAugmentingCollator(cascade()[1], seed=0), [{"image": PICTURES[0], "label": 0}]
    torch.testing.assert_close(collator.for_evaluation()(examples)["pixel_values"], saved[1][:1])
    batches = [collator(examples) for _ in range(8)]
    assert all(one["labels"].tolist() == [0, 1] and one["pixel_values"].shape == (2, 2, 3, 32, 32) for one in batches)
    for view in range(2):
        assert len({one["pixel_values"][0, view].numpy().tobytes() for one in batches}) > 2


def test_the_network_parts_what_no_plane_does_and_the_head_takes_that_fit():
    values = torch.randn(4000, 12, generator=torch.Generator().manual_seed(0))
    labels, unknown = (values[:, 0].abs() > 0.7).long().numpy(), np.full(4000, "")
    table, head = (
        Features(values, np.arange(4000), np.full(4000, Form.AS_FOUND), labels, unknown, unknown),
        CascadeHead([6, 12]),
    )
    head.mean, head.std = standardise(values)
    plain, curved = (fit_heads(table, head, ProbeSettings(units=units), [labels >= 0])[0] for units in (0, 32))
    assert plain.operating.calibration["missed"] > 0.8 and curved.operating.calibration["missed"] < 0.3
    curved.write_to(head)
    margins = head(values * head.std + head.mean).diff()[:, 0].detach()
    assert (margins - curved.held_out_margins).abs().mean() < 0.2 * margins.std()
    assert ((margins > 0).numpy() == labels).mean() > 0.85


def test_teaching_learns_a_generator_and_keeps_the_false_alarms_and_the_old_generator():
    (model, _), generator = cascade(), torch.Generator().manual_seed(0)
    width, settings = model.head.widths[-1], ProbeSettings(false_alarms=0.03, units=16)

    def drawn(count, marked):
        """Each generator marks features of its own."""
        values = torch.randn(count, width, generator=generator)
        values[:, marked] += 2
        return values

    def table(values, labels):
        unknown = np.full(len(labels), "")
        return Features(values, np.arange(len(labels)), np.full(len(labels), Form.AS_FOUND), labels, unknown, unknown)

    real, old, new = slice(0), slice(0, 4), slice(8, 16)
    first = table(torch.cat([drawn(1500, real), drawn(1500, old)]), np.repeat([0, 1], 1500))
    model.head.mean, model.head.std = standardise(first.values)
    (fit,) = fit_heads(first, model.head, settings, [first.labels >= 0])
    remember(model, first, fit)
    fit.write_to(model.head)
    tests = [drawn(3000, marked) for marked in (real, old, new)]
    before = [model.head(values).argmax(1).float().mean() for values in tests]
    teach(model, table(drawn(50, new), np.ones(50, int)), settings).write_to(model.head)
    after = [model.head(values).argmax(1).float().mean() for values in tests]
    assert after[0] < before[0] + 0.015 and after[1] > before[1] - 0.05 > 0.85 and before[2] < 0.1 < 0.5 < after[2]


def test_a_model_is_taught_from_generated_images_alone(cli, tmp_path):
    data = write_classes(tmp_path / "data", 30, 30)
    assert cli("find-hf", "train", "--data", data, "--output", tmp_path / "first", *TINY).code == 0
    (tmp_path / "more/fake").mkdir(parents=True)
    green = [picture(seed, tint=(0, 90, 60)) for seed in range(100, 130)]
    for number, image in enumerate(green[:20]):
        image.save(tmp_path / f"more/fake/{number}.png")
    done = cli(
        "find-hf", "train", "--from", tmp_path / "first", "--data", tmp_path / "more", "--output", tmp_path / "next"
    )
    assert done.code == 0, done.err
    first, taught = (Detector.load(tmp_path / name) for name in ("first", "next"))
    assert sum(taught.score_many(green[20:])) > sum(first.score_many(green[20:]))
    assert np.mean([score > 0.5 for score in taught.score_many(data.glob("nature/*"))]) < 0.1
    sizes = [
        json.loads((tmp_path / name / "config.json").read_text())["cascade"]["sizes"] for name in ("first", "next")
    ]
    assert sizes[1]["examples"] >= sizes[0]["examples"] + 60
