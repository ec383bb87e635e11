import pytest
import torch

from captioner import load_photo
from captioner.encoders import Encoder, describe_encoder, load_encoder
from tests.made_up import COLOURS, shape_photo
from training.cache import FeatureCache


@pytest.fixture
def encoder(tiny_encoder):
    return load_encoder(describe_encoder(str(tiny_encoder), 32))


@pytest.fixture
def photos(tmp_path):
    for colour in COLOURS:
        shape_photo(colour, "ring").save(tmp_path / f"{colour}.png")
    return [tmp_path / f"{colour}.png" for colour in COLOURS]


@pytest.fixture
def fill(encoder, tmp_path, monkeypatch):
    """Fill a newly opened cache, check what it reads, and return how many photos the encoder saw."""

    def fill(photos):
        cache, seen, original = FeatureCache(encoder, tmp_path / "cache"), [], Encoder.__call__
        with monkeypatch.context() as patch:
            patch.setattr(Encoder, "__call__", lambda self, images: seen.extend(images) or original(self, images))
            assert cache.fill(photos) == {}
        expected = encoder([load_photo(photo) for photo in photos])
        torch.testing.assert_close(cache.read(photos), expected, rtol=2e-3, atol=1e-3)
        return len(seen)

    return fill


def test_each_photo_is_encoded_once(fill, photos):
    assert [fill(photos[:2] * 2), fill(photos[::-1]), fill(photos)] == [2, 1, 0]


def test_a_changed_photo_is_encoded_again(fill, photos):
    fill(photos)
    shape_photo("black", "square").save(photos[1])
    assert fill(photos) == 1


@pytest.mark.parametrize("file", ["features.f16", "photos.txt"])
def test_a_half_written_row_is_redone(fill, photos, tmp_path, file):
    fill(photos)
    [path] = tmp_path.glob(f"cache/*/{file}")
    path.write_bytes(path.read_bytes()[:-10])
    assert fill(photos) == 1


def test_unreadable_photos_are_returned_with_the_reason(encoder, photos, tmp_path):
    photos[0].write_bytes(b"")
    photos[1].unlink()
    failed = FeatureCache(encoder, tmp_path / "cache").fill(photos)
    assert list(failed) == photos[:2]
    assert "is empty" in failed[photos[0]] and "does not exist" in failed[photos[1]]
