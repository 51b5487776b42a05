"""Prints how well pictures are found in pages and grids, and how often an ordinary image is cut up.

python benchmark/results/screenshots.py CORPUS [--split val] [--model default]

Only --model needs a detector. It adds how often a picture in a drawn screenshot gets the verdict that it gets alone.
"""

import argparse
import csv
import random
from collections import Counter, defaultdict
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from find_hf.images import encode, open_image
from find_hf.model.pages_find import area, find_pictures
from find_hf.model.regions_find import Region, find_picture

PER_KIND, COLLAGES, SCREENSHOTS = 150, 40, 150
WORDS = ["we", "met", "at", "the", "old", "bridge", "before", "noon", "and", "walked", "home", "together"]
THEMES = [("white", "#111111"), ("black", "#eeeeee"), ("#15202b", "#eeeeee"), ("#f0f2f5", "#222222")]
THEMES += [("gradient", "white")]
GUTTERS = {"no gutter": (0, 0), "thin gutters": (1, 8), "wide gutters": (10, 70), "captions": (6, 30)}
Drawn = tuple[Image.Image, list[Region]]


def page(pictures: list[Image.Image]) -> Drawn:
    """A phone's or a desktop's page of text under a coloured bar."""
    (paper, ink), width = rng.choice(THEMES), rng.choice([1080, 1920])
    size = width, 400 + sum(picture.height + 200 for picture in pictures)
    gradient = ImageOps.colorize(Image.linear_gradient("L").rotate(rng.choice([0, 90])), "#302080", "#c06040")
    blank = gradient.resize(size) if paper == "gradient" else Image.new("RGB", size, paper)
    draw, regions = ImageDraw.Draw(drawn := blank.copy()), []
    draw.rectangle((0, 0, width, 90), "#3b5998")
    for top in range(110, size[1] - 40, 44):
        draw.text((30, top), " ".join(rng.choices(WORDS, k=rng.randint(5, 16))), ink, font_size=28)
    for picture in pictures:
        left, top = rng.randint(16, width - picture.width - 16), (regions[-1][3] if regions else 0) + 200
        regions.append((left, top, left + picture.width, top + picture.height))
        margin = left - 16, top - 16, regions[-1][2] + 16, regions[-1][3] + 16
        drawn.paste(blank.crop(margin), margin[:2])
        drawn.paste(picture, (left, top))
    return drawn, regions


def grid(style: str) -> Drawn:
    columns, rows = rng.choice([(2, 1), (1, 2), (2, 2), (2, 2), (3, 2)])
    width, height, gutter = rng.randint(300, 560), rng.randint(300, 560), rng.randint(*GUTTERS[style])
    margin, across, down = rng.choice([0, gutter]), width + gutter, height + gutter + 44 * (style == "captions")
    paper, ink = rng.choice([*THEMES[:2], ("#e0a0c0", "black")])
    drawn = Image.new("RGB", (columns * across - gutter + 2 * margin, rows * down - gutter + 2 * margin), paper)
    places = [(margin + column * across, margin + row * down) for row in range(rows) for column in range(columns)]
    for left, top in places:
        drawn.paste(ImageOps.fit(any_picture(), (width, height)), (left, top))
        if style == "captions":
            ImageDraw.Draw(drawn).text((left + 9, top + height + 8), " ".join(rng.sample(WORDS, 3)), ink, font_size=24)
    return drawn, [(left, top, left + width, top + height) for left, top in places]


def any_picture() -> Image.Image:
    picture = open_image(options.corpus / rng.choice(pictured)["path"]).copy()
    picture.thumbnail((1000, 1000))
    return picture


def all_found(image: Image.Image, wanted: list[Region], scale: float) -> bool:
    """Whether each picture shares 80% of its area with a region that was found, and of that region's."""
    framing = find_pictures(image)
    found = [[round(at / scale) for at in region] for region in framing.panels or filter(None, [framing.region])]

    def matches(one: Region, other: Region) -> bool:
        across, down = (max(min(one[a + 2], other[a + 2]) - max(one[a], other[a]), 0) for a in (0, 1))
        return across * down > 0.8 * max(area(one), area(other))

    return all(any(matches(one, other) for other in found) for one in wanted)


parser = argparse.ArgumentParser()
parser.add_argument("corpus", type=Path)
parser.add_argument("--split", default="val")
parser.add_argument("--model")
options, rng, kinds = parser.parse_args(), random.Random(0), defaultdict(list)
with (options.corpus / "labels.csv").open(encoding="utf-8") as file:
    listed = [row for row in csv.DictReader(file) if row["split"] == options.split]
pictured = [row for row in listed if row["kind"] not in ("screenshot", "scan")]
for row in listed:
    kinds[row["kind"] if row["label"] == "real" else "generated"].append(row["path"])

print("kind,images,split into panels,under a quarter kept by views 1,by views 2,text alone")
for kind, paths in sorted(kinds.items()):
    counts = []
    for path in rng.sample(paths, min(len(paths), PER_KIND * (4 if kind == "generated" else 1))):
        image = open_image(options.corpus / path)
        old, new = find_picture(image), find_pictures(image)
        scraps = (bool(one.region and 4 * area(one.region) < image.width * image.height) for one in (old, new))
        counts.append((1, len(new.panels or ()) > 1, *scraps, new.text))
    print(kind, *map(sum, zip(*counts, strict=True)), sep=",", flush=True)

print(f"\nlayout,all found of {COLLAGES} as PNG,as JPEG 75,reduced to 70% and as JPEG 75")
for style in [*GUTTERS, "feed", "one picture in a page"]:
    hits = Counter()
    for _ in range(COLLAGES):
        count = 3 if style == "feed" else 1
        image, wanted = grid(style) if style in GUTTERS else page([any_picture() for _ in range(count)])
        hits["png"] += all_found(image, wanted, 1)
        for scale in (1, 0.7):
            saved = open_image(encode(ImageOps.scale(image, scale), "JPEG", quality=75))
            hits[scale] += all_found(saved, wanted, scale)
    print(style, *hits.values(), sep=",", flush=True)

if options.model:
    from find_hf import Detector

    detector, hits = Detector.load(options.model), Counter()
    for _ in range(SCREENSHOTS):
        image, _ = page([shown := any_picture()])
        alone, *inside = detector.assess_many([shown, image, encode(image, "JPEG", quality=85)])
        for name, found in zip(("PNG", "JPEG 85"), inside, strict=True):
            hits[name] += (found.label == "generated") == (alone.label == "generated")
    for name, count in hits.items():
        print(f"Screenshots saved as {name}: {count} of {SCREENSHOTS} keep the verdict.")
