import hashlib
import json
import struct
import tracemalloc
from base64 import encodebytes
from contextlib import suppress
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import google_crc32c
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnas.api.tables import open_table
from wattnas.architecture import nasbench101
from wattnas.errors import UserError
from wattnas.importers import nasbench
from wattnas.importers.nasbench import read_nasbench
from wattnas.spaces.table import Table, write_table


def framed(payload):
    def with_sum(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return with_sum(struct.pack("<Q", len(payload))) + with_sum(payload)


def record(key, epochs, valid_accuracy):
    """As the official files have it: each checkpoint ends in a path, and there is no energy."""
    metrics = b""
    for share in (0, 0.5, 1):
        values = (epochs * share, 100 * share, 1, valid_accuracy * share, 0.25)
        point = b"".join(struct.pack("<Bd", n << 3 | 1, v) for n, v in enumerate(values, 1))
        metrics += b"\x0a" + bytes([len(point) + 6]) + point + b"\x32\x04ckpt"
    encoded = encodebytes(metrics + b"\x10\x2a").decode()
    fields = [key, epochs, "010001000", "input,conv1x1-bn-relu,output", encoded]
    return framed(json.dumps(fields).encode())


RECORDS = record("a", 108, 0.5) + record("b", 4, 0.125) + record("a", 108, 0.75)


def test_every_budget_and_run_is_kept_under_a_name_that_says_which(tmp_path):
    (tmp_path / "file").write_bytes(RECORDS)
    a, b = (row.dropna() for _, row in read_nasbench(tmp_path / "file").iterrows())
    assert (a["architecture"], a["parameters"]) == ("input conv1x1 output : 0>1 1>2", 42)
    assert (a["valid_accuracy_108_run1"], a["valid_accuracy_108_run2"]) == (0.5, 0.75)
    assert a["valid_accuracy"] == a["valid_accuracy_108"] == 0.625
    assert (a["halfway_train_seconds_108_run1"], a["train_seconds"]) == (50, 100)
    assert b["valid_accuracy_4"] == 0.125
    assert "valid_accuracy" not in b


@given(st.integers(0, len(RECORDS) - 1), st.integers(1, 255))
def test_any_changed_byte_is_noticed(tmp_path_factory, position, flip):
    damaged = bytearray(RECORDS)
    damaged[position] ^= flip
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(damaged)
    with pytest.raises(UserError, match=r"damaged: record \d|neither a TFRecord"):
        read_nasbench(path)


@settings(max_examples=100)
@given(st.integers(0, 4), st.sampled_from([None, True, -1, 1e999, 2**70, "", "1", "é", [], {}]))
def test_any_value_in_a_whole_record_gives_a_table_or_a_message(tmp_path_factory, field, value):
    fields = json.loads(record("c", 108, 0.5)[12:-4])
    fields[field] = value
    path = tmp_path_factory.getbasetemp() / "odd"
    path.write_bytes(RECORDS + framed(json.dumps(fields).encode()))
    with suppress(UserError):
        write_table(read_nasbench(path), path.with_suffix(".parquet"))
        assert len(Table.read(path.with_suffix(".parquet")).architectures) == 3


def test_records_are_streamed(tmp_path):
    fields = json.loads(record("a", 108, 0.5)[12:-4])
    padded = framed(json.dumps(fields).encode() + b" " * 100_000)
    (tmp_path / "file").write_bytes(padded * 100)
    read_nasbench(tmp_path / "file")  # Its late imports take memory too.
    tracemalloc.start()
    read_nasbench(tmp_path / "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(padded) * 30


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RECORDS[:-9], "record 3 is cut short"),
        (RECORDS + framed(b"an image"), "record 4 is not a NAS-Bench-101 result"),
        (b"\x89HDF\r\n\x1a\n and no more", "cut short or damaged"),
        (b"", "neither a TFRecord nor an HDF5"),
    ],
    ids=["cut", "foreign", "hdf5", "empty"],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_nasbench(tmp_path / "file")


def test_a_real_file_imports_with_its_published_results(reference_data, cli, tmp_path):
    cli("import", reference_data / "ecnas_4_vertices.tfrecord", tmp_path / "cells.csv")
    table = Table.read(tmp_path / "cells.csv")
    assert len(table) == 91
    assert table.frame["hash"].tolist() == [nasbench101.official_hash(g) for g in table.graphs]
    cell = table.frame.set_index("hash").loc["5529e1779433733d1145e20de5d8604e"]
    runs = [cell[f"test_accuracy_108_run{run}"] for run in (1, 2, 3)]
    assert runs == pytest.approx([0.923377, 0.928686, 0.927784], abs=1e-6)
    assert cell["parameters"] == 3_468_426
    assert 0 < cell["train_joules_4"] < cell["train_joules"]


def test_hdf5_padding_is_not_read_as_convolutions(tmp_path):
    metrics = np.random.default_rng(0).random((1, 4, 3, 2, 4), np.float32)
    adjacency = np.zeros((1, 7, 7), np.int8)
    adjacency[0, 0, 1] = adjacency[0, 1, 2] = 1
    with h5py.File(tmp_path / "file", "w") as file:
        file.update(hash=[b"abc"], num_vertices=[3], trainable_parameters=[42], metrics=metrics)
        file.update(adjacency=adjacency, operations=[[-1, 0, -2, 0, 0, 0, 0]])
    row = read_nasbench(tmp_path / "file").iloc[0]
    assert (row["architecture"], row["hash"]) == ("input conv3x3 output : 0>1 1>2", "abc")
    assert row["valid_accuracy_12_run3"] == metrics[0, 1, 2, 1, 2]
    assert row["test_accuracy"] == pytest.approx(metrics[0, 3, :, 1, 3].mean())

    with h5py.File(tmp_path / "file", "a") as file:
        del file["metrics"]
    with pytest.raises(UserError, match="its metrics is missing"):
        read_nasbench(tmp_path / "file")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a local server offers in place of the official one; absent until written."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WATTNAS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(nasbench, "URL", f"http://127.0.0.1:{server.server_port}/nb.tfrecord")
        monkeypatch.setattr(nasbench, "SHA256", hashlib.sha256(RECORDS).hexdigest())
        yield tmp_path / "nb.tfrecord"
        server.shutdown()


def test_the_name_nasbench101_downloads_once_and_only_a_whole_file(served):
    served.write_bytes(RECORDS[:-1])
    with pytest.raises(UserError, match="wrong checksum"):
        open_table("nasbench101")
    served.write_bytes(RECORDS)
    assert len(open_table("nasbench101")) == 2
    served.unlink()
    assert len(open_table("nasbench101")) == 2


def test_the_advice_after_a_failed_download_works(served, cli, tmp_path):
    with pytest.raises(UserError, match=r"run: wattnas import nb\.tfrecord nasbench101"):
        open_table("nasbench101")
    (tmp_path / "by_hand").write_bytes(RECORDS)
    cli("import", tmp_path / "by_hand", "nasbench101")
    assert len(open_table("nasbench101")) == 2
