import json

import pytest

from tests.made_up import read_split
from training.data import Box, DataError

CAPTIONS = {
    "images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}, {"id": 8, "file_name": "b.jpg"}],
    "annotations": [
        {"id": 1, "image_id": 7, "caption": "Un café."},
        {"id": 2, "image_id": 7, "caption": "A cup"},
        {"id": 3, "image_id": 8, "caption": " "},
    ],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cocos_official_layout(tmp_path, encoding):
    boxes = [{"id": 1, "image_id": 7, "category_id": 47, "bbox": [50, 10, 100, 40]}]
    instances = CAPTIONS | {"annotations": boxes, "categories": [{"id": 47, "name": "cup"}]}
    for folder in ("annotations", "val2014"):
        (tmp_path / folder).mkdir()
    (tmp_path / "val2014/a.jpg").touch()
    (tmp_path / "annotations/captions_val2014.json").write_text(json.dumps(CAPTIONS, ensure_ascii=False), encoding)
    (tmp_path / "annotations/instances_val2014.json").write_text(json.dumps(instances))
    [example] = read_split(tmp_path, "val")
    assert (example.id, example.photo, example.captions) == (7, tmp_path / "val2014/a.jpg", ("Un café.", "A cup"))
    assert example.boxes == (Box("cup", 0.25, 0.1, 0.75, 0.5),)


def test_a_smaller_limit_is_part_of_a_larger_one(shapes):
    few, more = ({example.id for example in read_split(shapes, "train", limit)} for limit in (10, 50))
    assert (len(few), len(more)) == (10, 50) and few < more


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"images": [,', "line 2"),
        (b"[]", "not in the COCO format"),
        (b'{"images": [{"id": 1}], "annotations": []}', "lacks 'file_name'"),
        (b'{"images": [], "annotations": []}', "no photo with a caption"),
        (b'{"images": "caf\xe9"}', "UTF-8"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    (tmp_path / "captions_val.json").write_bytes(content)
    with pytest.raises(DataError, match=f"captions_val.json.*{message}"):
        read_split(tmp_path, "val")


def test_a_missing_folder_or_split_is_named(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        read_split(tmp_path / "nowhere", "val")
    with pytest.raises(DataError, match="No captions were found"):
        read_split(tmp_path, "val")
