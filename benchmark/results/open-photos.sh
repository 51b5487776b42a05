#!/usr/bin/env bash
# Writes openly licensed photographs from Debian 12's packages into FOLDER: open-photos.sh FOLDER
# `camera` has large pictures, each also reduced to a PNG, and `pristine` pictures that were published losslessly.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(
    cd "$scratch"
    apt-get download lomiri-wallpapers-16.04 lomiri-wallpapers-20.04 mate-backgrounds plasma-workspace-wallpapers libjxl-testdata
    for package in *.deb; do dpkg -x "$package" .; done
)
python - "$scratch/usr/share" "$1" <<'PYTHON'
import shutil, sys
from pathlib import Path
from PIL import Image

share, output = map(Path, sys.argv[1:])
LOMIRI = "Bridge Dragonfly Kleiber Picture_0B Picture_1A Wine aitzgorri free friends life picosdeeuropa seeding sunset"
MATE = "Aqua Blinds Dune Garden GreenMeadow LadyBird RainDrops Storm TwoWings Wood YellowFlower"
PLASMA = "BytheWater ColdRipple ColorfulCups EveningGlow FallenLeaf Grey Kite OneStandsOut Path summer_1am"
JXL = "cvo9xd_keong_macan_srgb8 tmshre_riaphotographs_srgb8 u76c0g_bliznaca_srgb8 flower hdr_room"
for kind, pattern, names in [
    ("camera", "backgrounds/{}_by_*.jpg", LOMIRI),
    ("camera", "backgrounds/mate/nature/{}.jpg", MATE),
    ("camera", "wallpapers/{}/contents/images/2560x1600.jpg", PLASMA),
    ("pristine", "libjxl-testdata/**/{}.png", JXL),
]:
    (output / kind).mkdir(parents=True, exist_ok=True)
    for name in names.split():
        source = min(share.glob(pattern.format(name)), key=lambda path: len(path.parts))
        shutil.copyfile(source, output / kind / f"{name}{source.suffix}")
        if kind == "camera":
            image = Image.open(source).convert("RGB")
            image.thumbnail((768, 768), Image.Resampling.LANCZOS, reducing_gap=None)
            image.save(output / kind / f"{name}-reduced.png")
PYTHON
