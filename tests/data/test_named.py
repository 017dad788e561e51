import gzip
import hashlib
import tarfile
import time
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO
from threading import Thread

import numpy as np
import pytest

import wattnas
from wattnas.data.load import load_images
from wattnas.data.readers.named import DOWNLOADS, named_sets_status
from wattnas.errors import UserError


@pytest.fixture
def served(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def publish(served, tmp_path, monkeypatch):
    """Make a named set come from a local server that holds these files."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("WATTNAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, *contents):
        md5 = {}
        for file, content in zip(DOWNLOADS[name].md5, contents, strict=True):
            (served / file).write_bytes(content)
            md5[file] = hashlib.md5(content).hexdigest()
        url = f"http://127.0.0.1:{server.server_port}/"
        local = replace(DOWNLOADS[name], url=url, md5=md5, debian_folder=None)
        monkeypatch.setitem(DOWNLOADS, name, local)

    yield publish
    server.shutdown()
    server.server_close()


@pytest.fixture
def fashion(publish, noise, idx_bytes):
    arrays = noise(50, 4, 4), np.arange(50) % 10, noise(10, 4, 4), np.arange(10)
    publish("fashion-mnist", *(gzip.compress(idx_bytes(array)) for array in arrays))


@pytest.mark.usefixtures("fashion")
def test_a_set_downloads_once(served, tmp_path):
    assert "downloads on first use" in named_sets_status()["fashion-mnist"]
    first = load_images("fashion-mnist")
    for file in served.iterdir():
        file.unlink()
    assert load_images("fashion-mnist").fingerprint == first.fingerprint
    assert first.classes[::9] == ("T-shirt/top", "Ankle boot")
    assert named_sets_status()["fashion-mnist"] == f"found in {tmp_path / 'cache/fashion-mnist'}"


@pytest.mark.usefixtures("fashion")
def test_a_download_shows_progress_and_costs_no_budget(tmp_path, monkeypatch, caplog):
    now, send, delay = time.monotonic, SimpleHTTPRequestHandler.copyfile, []

    def slowly(*arguments):
        delay.append(100)
        send(*arguments)

    def stop(progress):
        raise KeyboardInterrupt(progress.seconds_left)

    monkeypatch.setattr(time, "monotonic", lambda: now() + sum(delay))
    monkeypatch.setattr(SimpleHTTPRequestHandler, "copyfile", slowly)
    caplog.set_level("INFO", "wattnas")
    with pytest.raises(KeyboardInterrupt) as stopped:
        wattnas.search(
            "fashion-mnist", out=tmp_path / "run", budget=90, workers=1, on_progress=stop
        )
    assert 60 < stopped.value.args[0] < 90
    assert "train-images-idx3-ubyte.gz: 0.0 of 0.0 MB" in caplog.text


@pytest.mark.usefixtures("fashion")
def test_a_broken_download_leaves_nothing_and_can_be_done_by_hand(served, tmp_path):
    file, cache = served / "train-images-idx3-ubyte.gz", tmp_path / "cache/fashion-mnist"
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    with pytest.raises(UserError, match=f"{file.name} has the wrong checksum"):
        load_images("fashion-mnist")
    assert not list(cache.iterdir())

    file.unlink()
    with pytest.raises(UserError, match=f"http://.*/{file.name} failed") as caught:
        load_images("fashion-mnist")
    assert str(cache) in str(caught.value)
    (cache / file.name).write_bytes(whole)
    assert len(load_images("fashion-mnist").test) == 10


@pytest.mark.parametrize(
    ("name", "coarse", "train_files", "test_file", "names_file"),
    [
        ("cifar10", b"", ["data_batch_1", "data_batch_2"], "test_batch", "batches.meta"),
        ("cifar100", b"\x07", ["train"], "test", "fine_label_names"),
    ],
)
def test_cifar_keeps_its_colours_and_official_order(
    publish, noise, contents, paired, name, coarse, train_files, test_file, names_file
):
    files = {f"{names_file}.txt": b"zebra\nant\n\n", "coarse_label_names.txt": b"animal\n"}
    batches = noise(len(train_files) + 1, 8, 3, 32, 32)
    for file, batch in zip([test_file, *train_files], batches, strict=True):
        records = (coarse + bytes([n % 2]) + image.tobytes() for n, image in enumerate(batch))
        files[f"{file}.bin"] = b"".join(records)
    packed = BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for file, content in files.items():
            member = tarfile.TarInfo(f"cifar/{file}")
            member.size = len(content)
            archive.addfile(member, BytesIO(content))
    publish(name, packed.getvalue())

    data = load_images(name)
    assert data.classes == ("zebra", "ant")
    assert contents(data, "test") == paired(batches[0].transpose(0, 2, 3, 1), data.classes * 4)
    assert len(data.train) + len(data.valid) == 8 * len(train_files)
    if name == "cifar100":
        assert load_images("cifar100-fine").fingerprint == data.fingerprint


@pytest.mark.parametrize("name", ["svhn", "tiny-imagenet", "cifar100-coarse"])
def test_fast_densers_other_sets_say_how_to_give_them(name):
    with pytest.raises(UserError, match=rf"not built in.*\./{name}.*\.npz"):
        load_images(name)


def test_digits_work_offline_and_span_the_pixel_range():
    data = load_images("digits")
    assert (data.classes, data.resize.shape) == (tuple(range(10)), (8, 8, 1))
    assert (data.train.images.min(), data.train.images.max()) == (0, 255)


def test_debians_fashion_mnist_keeps_the_official_test_set(idx_bytes):
    if not DOWNLOADS["fashion-mnist"].debian_folder.is_dir():
        pytest.skip("dataset-fashion-mnist is not installed")
    data = load_images("fashion-mnist")
    # About one training image in a hundred is a near-copy of a test image, and is left out.
    assert 54_000 < len(data.train) < 55_000
    assert np.bincount(data.valid.labels) == pytest.approx([500] * 10, abs=15)
    official = idx_bytes(data.test.images[..., 0])
    assert hashlib.md5(official).hexdigest() == "8181f5470baa50b63fa0f6fddb340f0a"
