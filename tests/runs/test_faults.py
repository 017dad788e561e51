"""A run folder that is half copied, was left in mid-write, or lies on a full disk."""

import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

import wattnas
from wattnas.errors import UserError
from wattnas.runs.journal import Journal


@pytest.fixture
def copy(digits_run, tmp_path):
    return shutil.copytree(digits_run.folder, tmp_path / "copy")


@pytest.fixture
def resume(copy, quick):
    settings = quick | {"cost": "energy", "first_stage_images": 2048}
    return lambda evaluations=16: wattnas.search(
        "digits", out=copy, evaluations=evaluations, **settings
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def tear(folder):
    """Leave the database as a kill does that comes when half of a commit is on the disk."""
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        database.execute("PRAGMA cache_size = 1")
        database.execute("UPDATE candidates SET record = zeroblob(9000)")
        torn = {path: path.read_bytes() for path in folder.glob("run.sqlite*")}
    assert torn[folder / "run.sqlite"] != (folder / "run.sqlite").read_bytes()
    for path, content in torn.items():
        path.write_bytes(content)


def test_a_database_cut_anywhere_is_refused(copy, resume):
    whole = (database := copy / "run.sqlite").read_bytes()
    for length in range(0, len(whole), 509):
        database.write_bytes(whole[:length])
        if whole[length:].strip(b"\0"):
            with pytest.raises(UserError, match="opy the whole run again"):
                wattnas.open(copy)
    database.write_bytes(b"")
    with pytest.raises(UserError, match="copy the whole run again"):
        resume()
    database.unlink()
    before = contents(copy)
    for command in (resume, lambda: wattnas.open(copy)):
        with pytest.raises(UserError, match=r"run\.sqlite\. Copy the whole run again"):
            command()
    assert contents(copy) == before


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole[:-900] + bytes(900)],
    ids=["empty", "cut", "unfilled"],
)
def test_a_damaged_model_is_neither_exported_nor_built_on(copy, resume, digits_run, damage):
    run = wattnas.open(copy)
    best, other = run.best(), next(pick for pick in run if not pick.finalist)
    for pattern, use in [
        (f"finalists/{best.id}-*.onnx", best.onnx),
        (f"finalists/{best.id}-*.safetensors", best.module),
        (f"weights/{other.id}-*", other.onnx),
    ]:
        [path] = copy.glob(pattern)
        path.write_bytes(damage(whole := path.read_bytes()))
        for command in (use, lambda: resume(20)):
            with pytest.raises(UserError, match=f"{path.name} is cut short or damaged"):
                command()
        path.write_bytes(whole)
    assert resume().record.candidates == digits_run.record.candidates


def test_a_run_goes_on_without_its_weights_but_not_without_a_finalist(copy, resume, caplog):
    shutil.rmtree(copy / "weights")
    assert resume().finished
    assert "lacks weights such as" in caplog.text
    (model := next(copy.glob("finalists/*.onnx"))).unlink()
    with pytest.raises(UserError, match=f"{model.name} is missing"):
        resume(20)


def test_a_killed_commit_is_read_past_without_a_write(copy, digits_run):
    tear(copy)
    before = contents(copy)
    assert wattnas.open(copy).record.candidates == digits_run.record.candidates
    assert contents(copy) == before


def test_the_next_writer_clears_up_after_a_killed_one(copy, resume, digits_run):
    tear(copy)
    (half := copy / "finalists" / f".{'0f' * 16}.partial").write_bytes(b"half")
    Journal.resume(resume().record).commit()
    assert not half.exists()
    assert not (copy / "run.sqlite-journal").exists()
    assert wattnas.open(copy).record.candidates == digits_run.record.candidates

    tear(copy)
    Journal.create(copy, digits_run.record.header)
    assert wattnas.open(copy).candidates == []


def test_extending_a_run_deletes_only_what_it_wrote(copy, resume):
    names = "model.onnx", "notes.txt", "99-stage1.safetensors", ".mine.partial", "old/0.onnx"
    (copy / "weights" / "old").mkdir()
    for name in names:
        (copy / "weights" / name).write_text(name)
    ours = {*copy.glob("weights/*-stage*")} - {copy / "weights" / names[2]}
    journal = Journal.resume(resume(evaluations=17).record)
    journal.keep_weights_of([])
    assert [(copy / "weights" / name).read_text() for name in names] == [*names]
    assert not all(path.exists() for path in ours)


def test_a_full_disk_is_explained_and_loses_nothing(copy, digits_run):
    journal = Journal.resume(wattnas.open(copy).record)
    large = replace(journal.candidates[0], notes={"text": "x" * 2 * 10**7})
    for write in (
        lambda: journal.write({"weights/new": bytes(2 * 10**7)}),
        lambda: journal.commit(large),
    ):
        with pytest.raises(UserError, match="free space"), files_limited_to(10**7):
            write()
    assert wattnas.open(copy).record.candidates == digits_run.record.candidates
    assert not [*copy.glob("weights/.*")]
    journal.commit()
    assert wattnas.open(copy).record.candidates[0] == large


def test_a_full_temporary_folder_is_explained(resume, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # The limit would cut it short.
    with pytest.raises(UserError, match="set TMPDIR"), files_limited_to(50_000):
        resume(20)
    assert not [*temporary.iterdir()]
