"""Example images: the two photographs that scikit-learn ships, and a copy of each that a diffusion decoder drew."""

from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

NAMES = ("china", "flower")
CREDITS = (
    "china.jpg is by danielbuechele and flower.jpg by vultilion, both on Flickr under CC BY 2.0, as shipped by "
    "scikit-learn. The other two are changed versions of them: reduced, then redrawn by Stable Diffusion's "
    "autoencoder, so that each of their pixels is generated.\n"
)


def photograph(name: str) -> bytes:
    """Found without importing scikit-learn, which takes a second."""
    return Path(str(distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}.jpg"))).read_bytes()


def example_files() -> dict[str, bytes]:
    written = {"CREDITS.txt": CREDITS.encode()}
    for name in NAMES:
        written[f"{name}.jpg"] = photograph(name)
        written[f"{name}-redrawn-by-diffusion-decoder.png"] = (files(__package__) / f"redrawn/{name}.png").read_bytes()
    return written
