"""Which folders are splits, which are classes, and which are neither."""

import shutil
from itertools import product

import pytest
from PIL import Image

from wattnas.data.load import load_images
from wattnas.data.readers.sources import read_source
from wattnas.errors import UserError

COUNT = 3


def expand(layout):
    """`a,b/c d` stands for the folders a/c, b/c and d."""
    trees = ([level.split(",") for level in tree.split("/")] for tree in layout.split())
    return ["/".join(names).replace("~", " ") for tree in trees for names in product(*tree)]


@pytest.fixture
def tree(photos):
    return lambda layout: photos(*expand(layout), count=COUNT, shape=(4, 4))


def folders_per_split(root):
    parts = read_source(root, None).parts
    return tuple(
        len(parts[s].labels) // COUNT if s in parts else 0 for s in ("train", "valid", "test")
    )


@pytest.mark.parametrize(
    ("layout", "folders"),
    [
        ("pets/cat,dog", (2, 0, 0)),
        ("test/cat,dog", (2, 0, 0)),
        ("training_set,test_set/cat,dog", (2, 0, 2)),
        ("Train~Data,Validation/cat,dog", (2, 2, 0)),
        ("trainset,TestSet/cat,dog", (2, 0, 2)),
        ("train2017,valid-images/cat,dog", (2, 2, 0)),
        ("train,eval/cat,dog", (2, 0, 2)),
        ("train,eval,test/cat,dog", (2, 2, 2)),
        ("seg_train/seg_train/cat,dog seg_test/seg_test/cat,dog seg_pred/seg_pred", (2, 0, 2)),
        ("a/b/train,val/images/cat,dog", (2, 2, 0)),
        ("train/cat,dog val/dog/more test/unknown", (2, 1, 0)),
        ("train/cat,dog figures", (2, 0, 0)),
        ("train/cat,dog,Unlabeled", (2, 0, 0)),
        ("cat,dog test/cat,dog", (2, 0, 2)),
        ("fold_1,fold_2/cat,dog fold_3/cat", (5, 0, 0)),
        ("siteA,siteB/images/cat,dog", (4, 0, 0)),
        ("2024-01-05,2024-02-11/cat,dog", (4, 0, 0)),
        ("train,test/batch1,batch2/cat,dog", (4, 0, 4)),
        ("site_1,site_2/train,test/cat,dog", (4, 0, 4)),
        ("cat,dog/train,val,test", (2, 2, 2)),
        ("cat/cat_train,cat_test dog/dog_train,dog_test", (2, 0, 2)),
        ("cat_train,cat_test,dog_train,dog_test", (2, 0, 2)),
        ("pets/train-cat,eval-cat,train-dog", (2, 0, 1)),
        ("train/train_cat,train_dog test/test_cat,test_dog", (2, 0, 2)),
        ("cat_train_1,cat_train_2,cat_test_set,dogTrain,dogTest", (3, 0, 2)),
        ("trainval,test/cat,dog", (2, 0, 2)),
        ("train_val,test/cat,dog", (2, 0, 2)),
        ("cat,dog cat,dog/test", (2, 0, 2)),
        ("cat/tabby,siamese dog/pug,husky", (4, 0, 0)),
        ("cat,dog/indoor,outdoor", (4, 0, 0)),
        ("cat,dog/session_1,session_2", (4, 0, 0)),
        ("cat,dog/images,masks", (2, 0, 0)),
        ("cat,dog/scans,Ground_Truth", (2, 0, 0)),
        ("cat,dog cat,dog/mask", (2, 0, 0)),
        ("images,annotations/cat,dog", (2, 0, 0)),
        ("train,test/cat,dog/images,masks", (2, 0, 2)),
        ("cat,dog/train,test/images,masks", (2, 0, 2)),
    ],
)
def test_the_classes_and_the_given_splits_are_found(tree, layout, folders):
    root = tree(layout)
    assert load_images(root).classes == ("cat", "dog")
    assert folders_per_split(root) == folders


@pytest.mark.parametrize(
    ("layout", "classes"),
    [
        ("test_tube,train_station", "test_tube train_station"),
        ("freight_train,passenger_train/day,night", "freight_train passenger_train"),
        ("beaker/a,b training_shoes/c,d", "beaker training_shoes"),
        ("bus,car,train/day,night", "bus car train"),
        ("bus,train/images", "bus train"),
        ("bus,train/train,test", "bus train"),
        ("train,test/bus,train,test", "bus test train"),
        ("trainA,trainB,testA,testB", "A B"),
        ("beaker,test_tube,train_station", "beaker test_tube train_station"),
        ("negative_test,positive_test", "negative_test positive_test"),
        ("train,test/freight_train,toy_train", "freight_train toy_train"),
        ("with_mask,without_mask", "with_mask without_mask"),
        ("man,man_mask,woman,woman_mask", "man man_mask woman woman_mask"),
        ("invalid,valid", "invalid valid"),
        ("train,test/mask,no_mask", "mask no_mask"),
        ("gloves,helmets,masks", "gloves helmets masks"),
        ("label,photo,receipt", "label photo receipt"),
        ("class_0/a,b class_1/c,d", "class_0 class_1"),
        ("day_1,day_2", "day_1 day_2"),
    ],
)
def test_a_class_may_have_a_word_that_means_something_else(tree, layout, classes):
    assert load_images(tree(layout)).classes == tuple(classes.split())


@pytest.mark.parametrize(
    ("layout", "doubt"),
    [
        ("cat,dog,test", "test could be a class, or images without labels"),
        ("cat,dog,pets_test", "pets_test could be a class, or images without labels"),
        ("cat,dog,predict", "predict could be a class"),
        ("cat,dog seg_pred/seg_pred", "seg_pred could be a class"),
        ("bus,car,train/day,night test", "test could be a class"),
        ("bus,train/new,old", "train could be the training split, or a class like bus"),
        ("bus,car train/steam,diesel", "train could be the training split"),
        ("test_tube,train_station/new,old", "could be splits or classes"),
        ("berlin,paris/cat,dog", r"could be berlin, paris, or the folders in them \(cat, dog\)"),
        ("data/cat,dog figures", "data could be a class, or a data set"),
        ("cat,dog backup/cat,dog", "backup could be a class, or a data set"),
    ],
)
def test_a_doubt_is_named_and_the_advice_settles_it(tree, layout, doubt):
    root = tree(layout)
    with pytest.raises(UserError, match=f"(?s){doubt}.*into a new folder named train"):
        load_images(root)
    (root.parent / "settled").mkdir()
    shutil.move(root, root.parent / "settled/train")
    classes = sorted({folder.split("/")[0] for folder in expand(layout)})
    assert load_images(root.parent / "settled").classes == tuple(classes)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("fold_1,fold_2/train,test/cat,dog", "Give one of them, such as .*fold_1"),
        ("pets/train,test/cat,dog figures", "pets could be a class, or a data set"),
        ("berlin,paris/train,test/cat,dog", "the classes could be berlin, paris"),
        ("cat,dog,unlabeled", "unlabeled could be a class"),
        ("train,test/images", "no class folders"),
        ("bins_train,bins_test", "no class folders"),
    ],
)
def test_other_layouts_are_refused_with_their_cause(tree, layout, message):
    with pytest.raises(UserError, match=message):
        load_images(tree(layout))


@pytest.mark.parametrize("name", ["{}_mask.png", "{}_mask_1.png", "mask_{}.png", "../masks/{}.png"])
def test_a_mask_is_known_by_the_photo_that_it_names(tree, name):
    root = tree("cat,dog")
    (root / "masks").mkdir()
    for path in sorted(root.glob("*/*.png")):
        photo = path.rename(path.with_stem(path.parent.name + path.stem))
        shutil.copy(photo, photo.parent / name.format(photo.stem))
    assert "Left out, as masks (6)" in load_images(root).report()
    assert folders_per_split(root) == (2, 0, 0)


def test_a_subfolder_called_masks_stays_if_it_names_no_photo(tree):
    root = tree("costumes/hats,masks tools")
    for path in sorted(root.glob("costumes/masks/*")):
        path.rename(path.with_stem(f"venice{path.stem}"))
    assert folders_per_split(root) == (3, 0, 0)


@pytest.mark.parametrize(
    ("photos_in", "masks_in"),
    [("{0}/{0}", "{0}/{0} GT"), ("{0}", "{0}/binary_masks"), ("{0}", "{0}_mask")],
)
def test_flat_images_with_the_names_of_photos_are_masks(photos, contents, photos_in, masks_in):
    root = photos(*map(photos_in.format, ("cat", "dog")))
    before = contents(load_images(root))
    for name in ("cat", "dog"):
        (folder := root / masks_in.format(name)).mkdir()
        for path in (root / photos_in.format(name)).glob("*.png"):
            Image.open(path).convert("1").save(folder / path.name)
    data = load_images(root)
    assert contents(data) == before
    assert "Left out, as masks (20)" in data.report()


def test_the_report_says_which_level_inside_the_splits_gave_the_classes(tree):
    report = load_images(tree("train,test/north,south/cat,dog")).report()
    assert "The classes are north, south, not the folders in them (cat, dog)" in report


@pytest.mark.parametrize("name", ["1", "1.jpg_large", "1.pdf", "clips/1.mp4"])
@pytest.mark.parametrize("above", ["", "train/"])
def test_a_class_without_image_files_is_refused(tree, above, name):
    root = tree(f"{above}cat,dog")
    (path := root / above / "fox" / name).parent.mkdir(parents=True)
    Image.new("RGB", (4, 4)).save(path, "JPEG")
    with pytest.raises(UserError, match=f"fox looks like a class, .* such as {path.name}"):
        load_images(root)


def test_papers_code_and_models_beside_the_classes_are_no_class(tree):
    root = tree("cat,dog")
    for name, content in {"docs/a.pdf": "\0", "code/LICENSE": "MIT", "out/a.onnx": "\0"}.items():
        (root / name).parent.mkdir()
        (root / name).write_text(content)
    assert load_images(root).classes == ("cat", "dog")
