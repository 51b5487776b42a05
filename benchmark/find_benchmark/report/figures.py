"""The paper's Figures 3 and 5."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.optimize import least_squares
from scipy.stats import norm

from find_hf.images import open_image, photograph
from find_hf.labels import REAL
from find_hf.noise import add_noised_copies

from ..analysis.statistics import Estimate

# The paper gives no parameters for its mixture. These have its shape: two near components and a far one.
_MEANS, _WEIGHTS, _SIGMA = np.array([-3.0, -1.0, 3.0]), np.array([0.3, 0.3, 0.4]), 0.5
_GRID = np.linspace(-8, 8, 801)


def fit_mixture(noise: float) -> tuple[np.ndarray, np.ndarray, float]:
    """A density of three Gaussians after noise of that deviation, its best fit with two, and the mean squared error."""
    density = norm.pdf(_GRID[:, None], _MEANS, np.hypot(_SIGMA, noise)) @ _WEIGHTS

    def two(values: np.ndarray) -> np.ndarray:
        fitted: np.ndarray = norm.pdf(_GRID[:, None], values[:2], values[2:4]) @ np.array([values[4], 1 - values[4]])
        return fitted

    bounds = ([-8, -8, 0.05, 0.05, 0], [8, 8, 10, 10, 1])
    starts = ([-2, 3, 1, 1, 0.5], [-3, 1, 1, 2, 0.3], [-1, 3, 1, 1, 0.5])
    best = min(
        (least_squares(lambda v: two(v) - density, start, bounds=bounds) for start in starts), key=lambda r: r.cost
    )
    return density, two(best.x), float(np.mean(best.fun**2))


def draw_mixture(noises: Sequence[float], path: Path) -> dict[float, float]:
    figure = Figure(figsize=(3.4 * len(noises), 3), layout="constrained")
    errors = {}
    for axes, noise in zip(figure.subplots(1, len(noises), sharey=True, squeeze=False)[0], noises, strict=True):
        density, fitted, errors[noise] = fit_mixture(noise)
        axes.plot(_GRID, density, color="#0072b2", label="Three Gaussians")
        axes.plot(_GRID, fitted, "--", color="#d55e00", label="Best fit with two")
        axes.set_title(f"Noise σ = {noise:g}: MSE {errors[noise]:.1e}", fontsize=10)
    figure.axes[-1].legend(frameon=False, fontsize=9)
    figure.axes[0].set_ylabel("Density")
    figure.savefig(path, dpi=110)
    return errors


def draw_epsilon(accuracy: Mapping[str, Mapping[float, Estimate]], title: str, path: Path) -> None:
    """Accuracy against ε for each track, above a strip of one photograph at each ε."""
    epsilons = sorted({epsilon for line in accuracy.values() for epsilon in line})
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(2, 1))[:, 0]
    axes = top.subplots()
    for track, line in accuracy.items():
        steps = sorted(line)
        value, low, high = (
            100 * np.array([getattr(line[step], end) for step in steps]) for end in ("value", "low", "high")
        )
        axes.errorbar(steps, value, (value - low, high - value), marker="o", capsize=3, label=track)
    axes.set(xlabel="ε", ylabel="Accuracy in %, with 95% interval", xticks=epsilons)
    axes.set_title(title, parse_math=False, fontsize=10)
    axes.legend(frameon=False)

    picture = open_image(photograph("flower")).crop((106, 0, 533, 427)).resize((224, 224))
    pixels = torch.from_numpy(np.array(picture))[None]
    for axes, epsilon in zip(bottom.subplots(1, len(epsilons), squeeze=False)[0], epsilons, strict=True):
        axes.imshow(
            add_noised_copies(pixels, [REAL], [0], epsilon)[0][1].round().byte().numpy(), interpolation="nearest"
        )
        axes.set_title(f"ε = {epsilon:g}", fontsize=10)
        axes.set_axis_off()
    bottom.supxlabel("Photograph by vultilion on Flickr, CC BY 2.0; cropped and noised", fontsize=8)
    figure.savefig(path, dpi=100)
