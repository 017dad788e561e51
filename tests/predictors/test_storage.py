import pytest

from wattnas.errors import UserError
from wattnas.predictors import SavedPredictor, make_predictor


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-20], "damaged or not a predictor"),
        (lambda content: content.replace(b"state.kernel", b"state.colonl"), "damaged"),
        (lambda content: content.replace(b'version\\": 1', b'version\\": 9'), "has format 9"),
    ],
    ids=["cut", "incomplete", "newer"],
)
def test_a_file_that_cannot_be_trusted_is_refused(toy_space, tmp_path, change, message):
    path = tmp_path / "file"
    SavedPredictor(make_predictor().fit(*toy_space(10))).save(path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        SavedPredictor.load(path)
