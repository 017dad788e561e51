"""The forms in which Kaggle, Roboflow and Hugging Face hand out labelled images."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from wattnas.api.tables import as_table
from wattnas.data.load import load_images
from wattnas.data.readers.sources import read_source
from wattnas.errors import UserError

LABELS = ["cat", "Great Dane"] * 5


@pytest.fixture
def pairs(paired):
    """What `contents` should give for a folder's ten images."""
    return lambda folder: paired(
        [np.asarray(Image.open(folder / f"{number}.png")) for number in range(10)], LABELS
    )


def write(path, header, row):
    path.write_text("\n".join([header, *(row(n, label) for n, label in enumerate(LABELS))]))


@pytest.mark.parametrize("suffix", ["", ".png"])
@pytest.mark.parametrize("source", ["", "train.csv"])
def test_kaggle_ids_are_found_among_the_training_images(photos, contents, pairs, suffix, source):
    root = photos("train_images", "test_images")
    write(root / "train.csv", "image_id,label", lambda n, label: f"{n}{suffix},{label}")
    write(root / "test.csv", "image_id", lambda n, _: f"{n}{suffix}")
    write(root / "sample_submission.csv", "image_id,label", lambda n, _: f"{n}{suffix},cat")
    assert contents(load_images(root / source)) == pairs(root / "train_images")


def test_a_missing_image_is_not_replaced_by_a_test_image_with_its_id(photos):
    root = photos("train", "test")
    (root / "train/3.png").unlink()
    write(root / "labels.csv", "id,breed", lambda n, label: f"{n},{label}")
    assert list(load_images(root).skipped) == [str(root / "3")]


def test_an_id_that_fits_two_files_is_refused(photos):
    root = photos("small", "large")
    write(root / "labels.csv", "id,label", lambda n, label: f"{n},{label}")
    with pytest.raises(UserError, match=r"csv:2: 0 could be .*large.0.png or .*small.0.png"):
        load_images(root / "labels.csv")


def spread(photos, folders):
    """Deal ten images out to `folders` in runs, so that each gets both of `LABELS`."""
    root = photos("all")
    for number in range(10):
        (folder := root / folders[number * len(folders) // 10]).mkdir(parents=True, exist_ok=True)
        (root / f"all/{number}.png").rename(folder / f"{number}.png")
    return root


@pytest.mark.parametrize(
    ("folders", "table", "header"),
    [
        (["set/part_1", "set/part_2"], "set/metadata.csv", "id,dx"),
        (["images_001/images", "images_002/images"], "train.csv", "id,label"),
        (["train/0", "train/1", "train/2"], "train.csv", "id,label"),
        (["images"], "labels.csv", "id,label"),
    ],
)
def test_a_table_overrules_folders_that_only_store(photos, contents, folders, table, header):
    root = spread(photos, folders)
    write(root / table, header, lambda n, label: f"{n},{label}")
    expected = sorted(
        (Image.open(path).tobytes(), LABELS[int(path.stem)]) for path in root.rglob("*.png")
    )
    if folders == ["images"]:
        (root / "figures").mkdir()
        Image.new("RGB", (8, 8)).save(root / "figures/plot.png")
    assert contents(load_images(root)) == expected


@pytest.mark.parametrize(
    ("folders", "header", "row", "message"),
    [
        ("ab", "id,label", lambda n, _: f"{n},{n // 5}{n % 2}", "could be the folders .* labels"),
        ("ab", "id,author", lambda n, x: f"{n},{x}", "could be the folders .* labels"),
        (["part1", "part2"], "id,dx,age", lambda n, x: f"{n},{x},3", "has no label column"),
    ],
)
def test_a_doubt_between_folders_and_a_table_is_refused(photos, folders, header, row, message):
    root = spread(photos, folders)
    write(root / "labels.csv", header, row)
    with pytest.raises(UserError, match=f"(?s){message}.* table away"):
        load_images(root)


def test_a_table_that_agrees_with_the_folders_leaves_them_their_names(photos):
    root = spread(photos, "ab")
    write(root / "labels.csv", "id,label", lambda n, _: f"{n},{n // 5}")
    write(root / "weather.csv", "id,sky", lambda n, _: f"{n},{n % 2}")
    assert load_images(root).classes == ("a", "b")


@pytest.mark.parametrize("cell", ["{}", "/kaggle/input/train/00{}.png", "C:\\train\\00{}.png"])
def test_ids_without_their_zeros_and_paths_of_another_machine_load(photos, contents, pairs, cell):
    root = photos("train", "test")
    expected = pairs(root / "train")
    for path in sorted(root.glob("*/*.png")):
        path.rename(path.with_stem(f"00{path.stem}"))
    write(root / "train.csv", "image,level", lambda n, label: f"{cell.format(n)},{label}")
    assert contents(load_images(root)) == expected


def test_class_folders_come_before_a_table_of_few_files_and_the_report_says_so(photos):
    root = photos("a", "b")
    write(root / "labels.csv", "path,label", lambda n, label: f"a/{n}.png,{label}")
    data = load_images(root)
    assert data.classes == ("a", "b")
    assert f"give it: {root / 'labels.csv'}" in data.report()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a.csv": "id,label", "b.csv": "id,label"}, "more than one table .* a.csv and b.csv"),
        ({"train.csv": "id,kind", "test.csv": "id,label"}, "train.csv has no label column"),
        ({"prices.csv": "item,price"}, "no class folders"),
        ({"train.csv": "0,cat"}, "train.csv has no column named path. Give that table a header"),
    ],
)
def test_a_folder_without_one_clear_table_is_refused(photos, tables, message):
    root = photos("images")
    for name, header in tables.items():
        write(root / name, header, lambda n, label: f"{n},{label}")
    with pytest.raises(UserError, match=message):
        load_images(root)


def test_roboflow_tables_give_the_splits_and_the_classes_as_spelled(photos, contents, pairs):
    root = photos("train", "valid", "test")
    (root / "README.roboflow.txt").write_text('An image, a "label\nand more, and more, and more')
    for split in ("train", "valid", "test"):
        write(
            root / split / "_classes.csv",
            "filename, Great Dane, Unlabeled, cat",
            lambda n, _: f"{n}.png, {n % 2}, 0, {1 - n % 2}",
        )
    data = load_images(root)
    assert all(contents(data, split) == pairs(root / split) for split in ("train", "valid", "test"))

    with (root / "test/_classes.csv").open("a") as table:
        table.write("\na.png,0,1,0\nb.png,0,0,0")
        table.flush()
        assert "Left out, without a label (2)" in load_images(root).report()
        table.write("\nc.png,1,0,1")
    with pytest.raises(UserError, match=r"csv:14: .*\(Great Dane, cat\), and multi-label"):
        load_images(root)


def test_a_one_hot_table_may_have_gaps_and_remarks_but_no_other_marks(photos, contents, pairs):
    path = photos("images") / "labels.csv"
    write(path, "id,cat,Great Dane,remark", lambda n, _: f"{n},{',1' if n % 2 else '1,'},fine")
    assert contents(load_images(path)) == pairs(path.parent / "images")
    path.write_text(f"{path.read_text()}\n9,x,0")
    with pytest.raises(UserError, match="csv:12: 'x' is in a class's column"):
        load_images(path)


def test_hugging_face_metadata_is_csv_or_json_lines(photos, contents, pairs):
    root = photos("data/train", "data/test")
    write(root / "data/train/metadata.csv", "file_name,label", lambda n, x: f"{n}.png,{x}")
    lines = root / "data/test/metadata.jsonl"
    write(lines, "", lambda n, label: json.dumps({"file_name": f"{n}.png", "label": label}))
    assert contents(load_images(root), "test") == pairs(root / "data/test")
    write(lines, "", lambda n, _: json.dumps({"file_name": f"{n}.png", "label": ["a", "b"]}))
    with pytest.raises(UserError, match=r"jsonl:2: .* multi-label"):
        load_images(root)


@pytest.fixture
def shard(tmp_path, noise):
    """Write a Parquet file of images, and return their pixels."""

    def write_shard(name, labels, names=("owl", "cat"), column="label", broken=None):
        images, cells = noise(len(labels), 4, 4, 3), []
        for row, image in enumerate(images, 1):
            Image.fromarray(image).save(stream := io.BytesIO(), "png")
            cells.append({"bytes": b"text" if row == broken else stream.getvalue(), "path": None})
        features = {"image": {"_type": "Image"}, column: {"_type": "ClassLabel", "names": names}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(
            pa.table({"image": cells, column: labels}, metadata=metadata), tmp_path / name
        )
        return images

    return write_shard


@pytest.mark.parametrize("name", ["set/data/{}-0000{}-of-00002.parquet", "set/{}/{}.parquet"])
def test_shards_give_their_splits_and_class_names(shard, tmp_path, contents, paired, name):
    train = [*shard(name.format("train", 0), [0] * 4), *shard(name.format("train", 1), [1] * 4)]
    valid = shard(name.format("validation", 0), [1, 0], names=("cat", "owl"))
    shard(name.format("test", 0), [-1, -1])
    data = load_images(tmp_path / "set")
    assert contents(data, "valid") == paired(valid, ["owl", "cat"])
    assert contents(data, "train", "test") == paired(train, ["owl"] * 4 + ["cat"] * 4)


def test_images_inside_parquet_are_named_by_their_rows(shard, tmp_path):
    shard("a.parquet", [0, 1] * 4 + [-1, None], names=(), broken=2)
    path = tmp_path / "a.parquet"
    data = load_images(path)
    assert (data.classes, list(data.skipped)) == ((0, 1), [f"{path} row 2"])
    assert f"without a label (2): {path} row 9, {path} row 10" in data.report()
    assert read_source(path, None).parts["train"].names[0] == f"{path} row 1"
    assert as_table(path) is None


def test_the_metadata_tells_which_column_holds_the_labels(shard, tmp_path):
    shard("a.parquet", [0, 1] * 4, column="bird")
    assert load_images(tmp_path / "a.parquet").classes == ("cat", "owl")
    shard("a.parquet", [0, 1, 2])
    with pytest.raises(UserError, match="row 3: the label 2 is not one of the 2 classes"):
        load_images(tmp_path / "a.parquet")


@pytest.mark.parametrize("header", ["path,label", "label,path", "path,split,label"])
def test_no_message_quotes_a_long_cell(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\na,{'x' * 9000}{',a' * (header.count(',') - 1)}")
    with pytest.raises(UserError) as refusal:
        load_images(tmp_path / "a.csv")
    assert len(str(refusal.value)) < 200 + len(str(tmp_path))
