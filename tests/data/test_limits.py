"""Small files that claim to be huge are refused, in a process that could not hold them."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zlib
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from wattnas.data import limits
from wattnas.data.load import load_images
from wattnas.errors import UserError

CAPPED = """
import json, resource, sys
from pathlib import Path
import numpy as np, psutil
from wattnas.data.load import load_images
from wattnas.data.pixels.resize import ResizeRule, read_images
from wattnas.errors import UserError
from wattnas.inference.model import OnnxModel

def skipped(name):
    return read_images([Path(name)], ResizeRule(8, 8, 3)).unreadable[Path(name)]

cap = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in json.load(sys.stdin):
    try:
        print(json.dumps(str(eval(call))))
    except UserError as error:
        print(json.dumps(str(error)))
"""
REFUSALS = {
    "skipped('60000.png')": "too many pixels",
    "skipped('13000.png')": "too large for the free memory",
    "load_images('digits', size=1025)": "from 1 to 1024",
    "load_images('header.npz')": "damaged, or too large",
    "load_images('hollow.npz')": "the limit is half",
    "load_images('idx')": "the limit is half",
    "load_images((np.zeros((400, 2, 2), 'u1'), [0, 1] * 200), size=1024)": "Memory ran out",
    "load_images((np.zeros((10_001, 2, 2), 'u1'), range(10_001)))": "limit is 10,000 classes",
    "OnnxModel(Path('60000.onnx')).workload()": "limit is 268,435,456 values",
    "OnnxModel(Path('8.onnx')).workload(batch_size=10**7)": "limit is 268,435,456 values",
    "OnnxModel(Path('8.onnx')).workload(batch_size=10**6)": "more memory than is free",
    "OnnxModel(Path('swelling.onnx')).workload()": "does not run",
}


def write_png(path, side):
    Image.new("RGB", (1, 1)).save(path)
    whole = path.read_bytes()
    chunk = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
    path.write_bytes(whole[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + whole[33:])


def write_npz(path, shape):
    with ZipFile(path, "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)


def write_onnx(path, side, times=1):
    """A model that repeats its image `times` times, down and across."""
    repeats = helper.make_tensor("repeats", TensorProto.INT64, [4], [1, 1, times, times])
    graph = helper.make_graph(
        [helper.make_node("Tile", ["x", "repeats"], ["y"])],
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 3, side, side])],
        [helper.make_empty_tensor_value_info("y")],
        [repeats],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.write_bytes(model.SerializeToString())


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("huge")
    for side in (13_000, 60_000):
        write_png(folder / f"{side}.png", side)
    write_npz(folder / "header.npz", (10**9, 999, 999))
    write_npz(folder / "hollow.npz", (10**12, 0))
    (folder / "idx").mkdir()
    for name in ("images-idx3-ubyte.gz", "labels-idx1-ubyte.gz"):
        header = b"\0\0\x08\x03" + struct.pack(">3I", 10**9, 999, 999)
        (folder / "idx" / name).write_bytes(gzip.compress(header))
    for side in (8, 60_000):
        write_onnx(folder / f"{side}.onnx", side)
    write_onnx(folder / "swelling.onnx", 8, times=100_000)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps(list(REFUSALS)),
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | {"MALLOC_ARENA_MAX": "1"},  # Each thread's arena reserves 64 MB.
    )
    assert (done.returncode, done.stderr) == (0, "")
    return dict(zip(REFUSALS, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("call", REFUSALS)
def test_what_is_too_large_is_refused_under_a_memory_cap(answers, call):
    assert REFUSALS[call] in answers[call]
    assert len(answers[call].splitlines()) <= 2


def test_images_beyond_a_containers_memory_are_mapped_from_disk(tmp_path, monkeypatch, noise):
    source = noise(600, 32, 32, 3), [0, 1] * 300
    in_memory = load_images(source)
    monkeypatch.setattr(limits, "CONTAINER_MEMORY", share := tmp_path / "memory.max")
    monkeypatch.setattr(limits, "_ALWAYS_IN_MEMORY", 0)
    share.write_text("4000000\n")
    mapped = load_images(source)
    assert isinstance(mapped.train.images.base.base, np.memmap)
    assert np.array_equal(mapped.train.images, in_memory.train.images)

    monkeypatch.setattr(limits, "disk_usage", lambda _: SimpleNamespace(free=3_000_000))
    with pytest.raises(UserError, match=r"600 images of 32x32 pixels would take .* TMPDIR"):
        load_images(source)
    share.write_text("max\n")
    assert load_images(source).classes == (0, 1)
