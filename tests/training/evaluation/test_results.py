import json
from pathlib import Path

import pytest

from training import eval_cli
from training.data import DataError, Example
from training.evaluation.results import match_results, read_results, write_results

NUMBERED = [Example(at, Path(f"set/{at + 1}.tif"), ("x",)) for at in range(3)]


def matched(keys, examples=NUMBERED):
    return {caption: photo.name for photo, caption in match_results({key: key for key in keys}, examples)[0].items()}


def test_the_reading_that_fits_all_is_taken():
    assert matched("123") == {"1": "1.tif", "2": "2.tif", "3": "3.tif"}
    assert matched("012") == {"0": "1.tif", "1": "2.tif", "2": "3.tif"}


@pytest.mark.parametrize("keys", ["12", "013"])
def test_two_readings_that_fit_equally_are_refused(keys):
    with pytest.raises(DataError, match=r"“1” is the id of “2\.tif”, and the name of “1\.tif”"):
        matched(keys)


def test_one_photo_under_two_names_is_refused():
    with pytest.raises(DataError, match="both mean"):
        matched(["3.tif", "3"])


def test_a_file_name_that_no_photo_has_is_not_matched_by_its_id(tmp_path):
    write_results(tmp_path / "r.json", [Example(0, Path("other.jpg"), ())], "a")
    assert match_results(read_results(tmp_path / "r.json"), NUMBERED) == ({}, ["0"])


def test_cocos_names_of_another_year_go_by_their_id(tmp_path):
    write_results(tmp_path / "r.json", [Example(42, Path("COCO_val2014_000000000042.jpg"), ())], "a")
    photo = Path("000000000042.jpg")
    assert match_results(read_results(tmp_path / "r.json"), [Example(42, photo, ())]) == ({photo: "a"}, [])


def test_a_file_name_decides_even_among_namesakes(tmp_path):
    examples = [*NUMBERED[1:], Example(9, Path("other/2.tif"), ("x",))]
    write_results(tmp_path / "r.json", examples, "abc")
    renamed = [Example(f"photo {at}", Path("/elsewhere", example.photo), ()) for at, example in enumerate(examples)]
    assert match_results(read_results(tmp_path / "r.json"), renamed) == (
        {example.photo: caption for example, caption in zip(renamed, "abc", strict=True)},
        [],
    )


@pytest.mark.parametrize(
    ("reference", "said", "bleu", "note"),
    [
        ("लाल गाड़ी", "लील गोड़ा", 0, ""),
        ("两只狗在跑。", "三只狗在跑", 80, "scored by character"),
        ("<start> A dog <end>", "startseq a dog endseq", 100, "no words: startseq, endseq"),
    ],
)
def test_scores_in_other_scripts_and_with_markers(tmp_path, capsys, reference, said, bleu, note):
    (tmp_path / "c.csv").write_text(f"file_name,caption\n000000000009.jpg,{reference}\n", encoding="utf-8")
    (tmp_path / "r.json").write_text(json.dumps([{"image_id": 9, "caption": said, "file_name": "x/000000000009.jpg"}]))
    assert eval_cli.main(["--results", str(tmp_path / "r.json"), "--data", str(tmp_path), "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["bleu_1"] == pytest.approx(bleu) and note in out + err
