"""The data sets that have a name: where each is found, or downloaded from."""

from dataclasses import dataclass, replace
from pathlib import Path

from wattnas.data.cache import cache_folder
from wattnas.data.readers.array_files import read_cifar, read_idx_files
from wattnas.data.readers.arrays import read_arrays
from wattnas.data.readers.collection import Collection, Size
from wattnas.data.readers.download import fetch
from wattnas.errors import UserError


@dataclass(frozen=True)
class Download:
    """Files under `url`, with their published MD5 sums: one CIFAR archive, or four IDX files."""

    url: str
    md5: dict[str, str]
    class_names: tuple[str, ...] = ()
    debian_package: str = ""
    debian_folder: Path | None = None


DOWNLOADS = {
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
        class_names=(
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
        debian_package="dataset-fashion-mnist",
        debian_folder=Path("/usr/share/datasets/fashion-mnist"),
    ),
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
    "cifar100": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
    ),
}
BUILT_IN = ("digits", *DOWNLOADS)

# Fast-DENSER's other names.
_ALIASES = {"cifar100-fine": "cifar100"}
_NOT_BUILT_IN = ("cifar100-coarse", "svhn", "tiny-imagenet")

NAMES = (*BUILT_IN, *_ALIASES, *_NOT_BUILT_IN)


def read_named(name: str, size: Size | None) -> Collection:
    name = _ALIASES.get(name, name)
    if name in _NOT_BUILT_IN:
        raise UserError(
            f"{name} is not built in. Give its images as a folder of class folders, as in "
            f"./{name}, or as an .npz file with x_train, y_train, x_test and y_test."
        )
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return read_arrays({"train": (digits.images / 16, digits.target)}, size)

    paths = fetch_named(name)
    if len(paths) == 1:
        return read_cifar(paths[0], size)
    return replace(read_idx_files(paths, size), class_names=DOWNLOADS[name].class_names)


def fetch_named(name: str) -> list[Path]:
    """Return the files of a named set, which may be none. Download them if they are missing."""
    name = _ALIASES.get(name, name)
    if not (download := DOWNLOADS.get(name)):
        return []
    if paths := _debian_files(download):
        return paths
    for file, md5 in download.md5.items():
        advice = f"Try again, or {_by_hand(name, [file])}."
        paths.append(fetch(download.url + file, f"md5:{md5}", cache_folder() / name, advice))
    return paths


def named_sets_status() -> dict[str, str]:
    """Say where each named set is, or how to get it. This never touches the network."""
    status = {"digits": "ships with scikit-learn"}
    for name, download in DOWNLOADS.items():
        folder = cache_folder() / name
        if _debian_files(download):
            status[name] = f"found in {download.debian_folder}"
        elif missing := [file for file in download.md5 if not (folder / file).is_file()]:
            status[name] = f"downloads on first use; offline, {_by_hand(name, missing)}"
        else:
            status[name] = f"found in {folder}"
    return status


def _debian_files(download: Download) -> list[Path]:
    """Return Debian's copies, if installed. They were recompressed, so the MD5 sums differ."""
    if download.debian_folder is None:
        return []
    paths = [download.debian_folder / file for file in download.md5]
    return paths if all(path.is_file() for path in paths) else []


def _by_hand(name: str, files: list[str]) -> str:
    download = DOWNLOADS[name]
    advice = f"put {', '.join(files)} from {download.url} in {cache_folder() / name}"
    if download.debian_package:
        advice += f", or install Debian's {download.debian_package}"
    return advice
