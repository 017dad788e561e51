"""How many near-copies are found, how many other images are merged, and how the time grows."""

import argparse
import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from wattnas.data.load import load_images

COPIES_OF_A_KIND = 40


def saved(image, quality):
    image.save(stream := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(stream)


def cropped(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def tilted(image, degrees):
    return image.rotate(degrees, Image.Resampling.BILINEAR)


KINDS = {
    "mirrored, darker": lambda image: ImageOps.mirror(ImageEnhance.Brightness(image).enhance(0.9)),
    "30% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "grey": lambda image: image.convert("L"),
    "JPEG quality 20": lambda image: saved(image, 20),
    "half the size": lambda image: image.reduce(2),
    "5% off each side": lambda image: cropped(image, 0.05, 0.05, 0.05, 0.05),
    "10% off one side": lambda image: cropped(image, 0.1, 0, 0, 0),
    "10% off each side": lambda image: cropped(image, 0.1, 0.1, 0.1, 0.1),
    "tilted by 8°": lambda image: tilted(image, 8),
    "tilted by 15°": lambda image: tilted(image, -15),
    "tilted, cropped, mirrored, JPEG": lambda image: saved(
        ImageOps.mirror(cropped(tilted(image, 5), 0.06, 0.02, 0.02, 0.06)), 50
    ),
}


def images_of(source):
    """A folder's photos at their own size, or a named set's training images."""
    if Path(source).is_dir():
        paths = sorted(Path(source).glob("*/*"))
        return [Image.open(path).copy() for path in paths], [path.parent.name for path in paths]
    train = load_images(source).train
    return [Image.fromarray(image.squeeze()) for image in train.images], train.labels.tolist()


def recall(source, seed):
    images, labels = images_of(source)
    count = len(images)
    originals = np.random.default_rng(seed).choice(count, (len(KINDS), COPIES_OF_A_KIND), False)
    for change, rows in zip(KINDS.values(), originals, strict=True):
        images += [change(images[row]) for row in rows]
        labels += [labels[row] for row in rows]
    twins = load_images((images, labels)).findings.rows.twins
    found = twins[count:].reshape(originals.shape) == twins[originals]
    sizes = np.unique(twins[:count], return_counts=True)[1]
    print(f"{source}: {count - len(sizes):,} of {count:,} merged, at most {sizes.max()} in a set")
    for kind, share in zip(KINDS, found.mean(1), strict=True):
        print(f"  {kind}: {share:.0%}")


def growth():
    data = load_images("fashion-mnist")
    images = np.concatenate([data.train.images, data.valid.images, data.test.images])
    labels = np.concatenate([data.train.labels, data.valid.labels, data.test.labels])
    for count in (7500, 15_000, 30_000, 60_000):
        start = time.perf_counter()
        load_images((images[:count], labels[:count]))
        print(f"{count:,} images load in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="Folders of class folders, or names of sets.")
    parser.add_argument("--seed", type=int, default=101)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WATTNAS_CACHE"] = cache
        for source in arguments.sources:
            recall(source, arguments.seed)
        growth()
