import numpy as np
import open_clip
import pytest
import scipy.fft
import torch
from find_baselines import fatformer, gramnet, lare2, npr, spec, univfd
from find_baselines.adapters import haar, inverse_haar
from find_baselines.frequency import Decomposition, LocalStatistics
from find_baselines.processing import square_view
from helpers import TINY_ARGS, TINY_CLIP, picture
from torchvision import transforms

from find_hf.methods import get_method
from find_hf.training.finetune.optim import lr_factor


def test_nprs_residual_by_hand():
    """Pitfall: the factor 2/3 goes missing at inference."""
    model, _ = npr.build(npr.Options(backbone="test_resnet"))
    seen = []
    model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.eval()(torch.tensor([[1.0, 4, 9], [7, -2, 9], [9, 9, 9]]).expand(1, 3, 3, 3))
    torch.testing.assert_close(seen[0][0, 0], torch.tensor([[0.0, 2], [4, -2]]))
    assert model.config.to_diff_dict()["residual_scale"] == 2 / 3


@pytest.mark.parametrize("size", [(301, 403), (128, 128), (100, 500)])
def test_univfd_sees_a_plain_centre_crop_and_the_raw_projection(size):
    """Pitfall: a resize, another feature tap or a normalisation changes the probe's input."""
    model, processor = univfd.build(
        univfd.Options(pretrained=False, backbone_args=TINY_ARGS | {"img_size": 224, "patch_size": 56})
    )
    image, seen = picture(size=size), []
    assert np.array_equal(processor.view(image), transforms.CenterCrop(224)(image))
    model.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    pixels = processor(image, return_tensors="pt").pixel_values
    model(pixels)
    assert seen[0].shape == (1, 768)
    torch.testing.assert_close(seen[0], model.backbone.head(model.backbone.forward_features(pixels)[:, 0]))


def test_small_images_are_tiled_for_npr():
    assert np.array_equal(
        square_view(8, padding="wrap").view(picture(size=(4, 4))), np.tile(picture(size=(4, 4)), (2, 2, 1))
    )


def test_specs_spectrum():
    image = np.random.default_rng(0).random((16, 16))
    spectrum = np.log(np.abs(np.fft.fft2(image)) + 1e-3)
    expected = np.interp(spectrum, np.percentile(spectrum, [5, 95]), [-1, 1])
    np.testing.assert_allclose(spec.log_spectrum(torch.tensor(image)[None, None])[0, 0], expected, atol=1e-4)


def test_a_gram_matrix_by_hand():
    assert gramnet.gram_matrix(torch.tensor([[[[1.0, 2]], [[3, 4]]]])).tolist() == [[[5 / 4, 11 / 4], [11 / 4, 25 / 4]]]


@torch.no_grad()
def test_f3nets_bands_equal_scipys_dct():
    image = torch.rand(1, 1, 33, 33, generator=torch.Generator().manual_seed(0)).expand(1, 3, 33, 33) * 2 - 1
    decomposition, statistics = Decomposition(33), LocalStatistics()
    decomposition.bands.learned.zero_(), statistics.bands.learned.zero_()
    order = np.add.outer(range(33), range(33))
    middle = scipy.fft.idctn(
        scipy.fft.dctn(image[0, 0].numpy(), norm="ortho") * ((order > 2) & (order <= 4)), norm="ortho"
    )
    np.testing.assert_allclose(decomposition(image)[0, 3], middle, atol=1e-5)
    window = np.log10(np.abs(scipy.fft.dctn((image[0, 0, :10, :10].numpy() + 1) * 122.5, norm="ortho")))
    lowest = (order[:10, :10] > 0) & (order[:10, :10] <= 3)
    assert statistics(image).shape == (1, 6, 16, 16)
    assert float(statistics(image)[0, 0, 2, 2]) == pytest.approx(window[lowest].mean(), abs=1e-4)


def test_the_haar_transform():
    assert haar(torch.tensor([[1.0, 2], [3, 4]]).view(1, 2, 2, 1)).flatten().tolist() == [5, -2, -1, 0]
    grid = torch.randn(2, 4, 6, 3)
    torch.testing.assert_close(inverse_haar(haar(grid)), grid)


@torch.no_grad()
def test_fatformer_with_silent_adapters_is_clip():
    torch.manual_seed(0)
    model, _ = fatformer.build(fatformer.Options(pretrained=False, backbone_args=TINY_CLIP))
    torch.manual_seed(0)
    clip = open_clip.CLIP(**model.config.backbone_args).eval()
    for adapter in model.eval().adapters.values():
        adapter.bottleneck[-1].weight.zero_(), adapter.bottleneck[-1].bias.zero_()
    pixels = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(model.image_tokens(pixels)[:, 0], clip.encode_image(pixels))
    tokens = open_clip.tokenize([f"{'a ' * 8}{word}." for word in ("real", "fake")])
    torch.testing.assert_close(model.text_features(clip.token_embedding(tokens[:1, 1:9]))[0], clip.encode_text(tokens))


def test_lares_sizes_on_clip_rn50(pixel_model):
    model, processor = lare2.build(lare2.Options(pretrained=False, reconstruction_model=str(pixel_model), cache=False))
    assert (model.head.in_features, tuple(model.spatial.positions.shape)) == (3072, (197, 1024))
    image, seen = picture(size=(400, 300)), []
    model.backbone.stem.conv1.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert model.eval()(**processor(image, return_tensors="pt")).logits.shape == (1, 2)
    crop = torch.from_numpy(np.array(transforms.CenterCrop(224)(image))).permute(2, 0, 1)
    torch.testing.assert_close(seen[0][0], processor.normalize_pixels(crop))


def test_schedules():
    plateau, step = (get_method(name).recipe().optimizer for name in ("cnnspot", "npr"))
    assert [lr_factor(plateau, 1, 9, [0.5, 0.9, *[0.9005] * n]) for n in (4, 5, 10)] == pytest.approx([1, 0.1, 0.01])
    assert [lr_factor(step, 1, 9, [n / 99 for n in range(done)]) for done in (9, 10, 20)] == pytest.approx(
        [1, 0.9, 0.81]
    )


@pytest.mark.parametrize("device", ["cpu", "mps"])
def test_lares_pooling_is_adaptive_pooling_for_sizes_that_do_not_divide(device):
    if device == "mps" and not torch.backends.mps.is_available():
        pytest.skip("needs Apple's MPS")
    maps = torch.rand(2, 4, 32, 30)
    expected = torch.nn.functional.adaptive_avg_pool2d(maps, (14, 13))
    torch.testing.assert_close(lare2.average_to(maps.to(device), 14, 13).cpu(), expected)
