import dataclasses
import shutil
import types

import pytest
import torch

import captioner
from captioner import CaptionerError, load_photo
from captioner.encoders import Encoder, describe_encoder, load_encoder
from tests.made_up import COLOURS, cells_of, shape_photo
from training.features.cache import FeatureCache
from training.features.mirror import _MirrorEncoder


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
        cache, seen, original = FeatureCache(encoder, tmp_path / "cache"), [], Encoder.encode
        with monkeypatch.context() as patch:
            patch.setattr(Encoder, "encode", lambda self, images: seen.extend(images) or original(self, images))
            assert cache.fill(photos) == {}
        expected = cells_of(encoder.encode([load_photo(photo) for photo in photos]))
        torch.testing.assert_close(cells_of(cache.features(photos)), expected, rtol=2e-3, atol=1e-3)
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


@pytest.mark.parametrize("change", [{"size": 192}, {"mean": (0.1, 0.2, 0.3)}, {"stride": 16}, {"revision": None}])
def test_another_encoder_or_preprocessing_shares_no_rows(encoder, change):
    other = load_encoder(dataclasses.replace(encoder.config, **change))
    assert FeatureCache(other).folder != FeatureCache(encoder).folder


def test_two_open_caches_keep_each_others_rows(encoder, photos, tmp_path):
    first, second = FeatureCache(encoder, tmp_path), FeatureCache(encoder, tmp_path)
    for cache, some in ((first, photos[:1]), (second, photos[1:]), (first, photos), (second, photos)):
        cache.fill(some)
    assert len((first.folder / "photos.txt").read_text().split()) == 3
    torch.testing.assert_close(cells_of(first.features(photos)), cells_of(second.features(photos)), rtol=0, atol=0)


def test_the_room_is_checked_before_any_photo_is_encoded(encoder, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=10))
    cache = FeatureCache(encoder, tmp_path)
    with pytest.raises(CaptionerError, match=r"3 photos needs .* 10\.0B free"):
        cache.fill(photos)
    assert (cache.folder / "features.f16").stat().st_size == 0


def test_a_photo_that_arrives_or_changes_during_the_fill_spoils_nothing(fill, encoder, photos, tmp_path, monkeypatch):
    def load_late(cache, photo, original=FeatureCache._squashed):
        if photo in photos[:2]:
            shape_photo("black", "square").save(photo)
        return original(cache, photo)

    photos[0].unlink()
    with monkeypatch.context() as patch:
        patch.setattr(FeatureCache, "_squashed", load_late)
        assert list(FeatureCache(encoder, tmp_path / "cache").fill(photos)) == photos[:2]
    shape_photo(COLOURS[1], "ring").save(photos[1])
    assert fill(photos) == 2


@pytest.mark.parametrize("kind", ["siglip", "mirrored", "hub"])
def test_each_precision_has_its_own_features(kind, tiny_siglip, tiny_captioner, photos, tmp_path, monkeypatch):
    def filled(precision, root):
        monkeypatch.setenv("CAPTIONER_PRECISION", precision)
        monkeypatch.setattr("captioner.encoders.network._loaded", {})
        if kind == "hub":
            encoder = captioner.load(tiny_captioner("llava")[0]).encoder
        else:
            encoder = load_encoder(describe_encoder(str(tiny_siglip), 32))
        cache = FeatureCache(_MirrorEncoder(encoder) if kind == "mirrored" else encoder, tmp_path / root)
        cache.fill(photos)
        return cache

    coarse, after, alone = filled("bf16", "shared"), filled("fp32", "shared"), filled("fp32", "own")
    assert torch.equal(after.rows(photos), alone.rows(photos))
    assert not torch.equal(after.rows(photos), coarse.rows(photos))
    after.encoder.precision = None  # as in a cache that does not record it
    assert FeatureCache(after.encoder, tmp_path / "shared").folder not in (coarse.folder, after.folder)
