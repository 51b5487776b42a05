"""F3Net's two frequency front ends."""

import numpy as np
import scipy.fft
import torch
from torch import nn
from torch.nn import functional as F


def dct_matrix(size: int) -> torch.Tensor:
    """The orthonormal DCT-II, one frequency a row."""
    return torch.tensor(scipy.fft.dct(np.eye(size), axis=0, norm="ortho"), dtype=torch.float32)


def _unrounded(images: torch.Tensor) -> torch.Tensor:
    """CUDA may round the factors of fp32 products to ten bits (TF32), which swamps a DCT's high frequencies."""
    return images.double() if images.is_cuda else images


class Bands(nn.Module):
    """For each span (a, b], the mask of frequencies with a < i + j ≤ b, plus a learned term from -1 to 1."""

    masks: torch.Tensor

    def __init__(self, size: int, spans: list[tuple[float, float]]) -> None:
        super().__init__()
        order = torch.arange(size)[:, None] + torch.arange(size)
        self.register_buffer("masks", torch.stack([(low < order) & (order <= high) for low, high in spans]).float())
        self.learned = nn.Parameter(0.1 * torch.randn(len(spans), size, size))

    def forward(self) -> torch.Tensor:
        return self.masks + 2 * self.learned.sigmoid() - 1


class Decomposition(nn.Module):
    """An image's low, middle and high frequencies and all of them: 12 channels."""

    dct: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("dct", dct_matrix(size))
        self.bands = Bands(size, [(0, size // 16), (size // 16, size // 8), (size // 8, size), (0, 2 * size)])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        dct = _unrounded(self.dct)
        spectrum = dct @ _unrounded(images) @ dct.T
        return (dct.T @ (self.bands()[:, None] * spectrum[:, None]) @ dct).flatten(1, 2).to(images.dtype)


class LocalStatistics(nn.Module):
    """The mean log magnitude in six bands of each 10 × 10 window of the luma, at half the resolution."""

    filters: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        dct = dct_matrix(10)
        self.register_buffer("filters", torch.einsum("iy,jx->ijyx", dct, dct).reshape(100, 1, 10, 10))
        self.bands = Bands(10, [(20 * band / 6, 20 * (band + 1) / 6) for band in range(6)])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        luma = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
        spectra = F.conv2d(_unrounded((luma + 1) * 122.5), _unrounded(self.filters), stride=2, padding=4).to(luma.dtype)
        weights = self.bands() / self.bands.masks.sum((1, 2), keepdim=True)
        # The source's floor is 1e-15. In a flat window that takes the logarithm of rounding errors, which differ
        # between machines and batches; this one lies above them and below any 8-bit signal.
        return F.conv2d(spectra.abs().clamp_min(1e-2).log10(), weights.reshape(6, 100, 1, 1))
