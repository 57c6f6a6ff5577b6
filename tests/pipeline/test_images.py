"""Decoding, `image`'s functions and augmenters, and Gluon's transforms."""

import io

import numpy as np
import pytest
from PIL import Image

import gluonic as mx
from gluonic import MXNetError, image, nd
from gluonic._imaging import geometry
from gluonic.gluon.data.vision import transforms

COLOUR = [200, 100, 50]


def encoded(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def pixels(picture):
    return nd.array(picture, dtype="uint8")


@pytest.mark.parametrize(
    ("mode", "stored", "kind", "wanted"),
    [
        ("RGB", tuple(COLOUR), "JPEG", COLOUR),
        ("RGB", tuple(COLOUR), "BMP", COLOUR),
        ("RGB", tuple(COLOUR), "WEBP", COLOUR),
        ("L", 90, "JPEG", [90] * 3),
        ("RGBA", (*COLOUR, 0), "PNG", COLOUR),
        ("CMYK", (55, 155, 205, 0), "JPEG", COLOUR),
        ("P", tuple(COLOUR), "PNG", COLOUR),
        ("I;16", 90 << 8, "PNG", [90] * 3),
    ],
)
def test_every_kind_of_image_gives_rgb(library, mode, stored, kind, wanted):
    decoded = image.imdecode(encoded(Image.new(mode, (5, 4), stored), kind, lossless=True))
    assert decoded.dtype == np.uint8
    np.testing.assert_allclose(decoded.asnumpy(), np.tile(wanted, (4, 5, 1)), atol=2)


def test_grey_bgr_and_exif(library):
    turned = Image.Exif()
    turned[0x0112] = 6
    data = encoded(Image.new("RGB", (5, 4), tuple(COLOUR)), "JPEG", exif=turned)
    np.testing.assert_allclose(image.imdecode(data, to_rgb=False).asnumpy(), np.tile(COLOUR[::-1], (4, 5, 1)), atol=2)
    np.testing.assert_allclose(image.imdecode(data + b"more", flag=0).asnumpy(), np.full((4, 5, 1), 124), atol=1)


def test_bad_images_are_named_with_the_cause(library, tmp_path, pictures):
    jpeg, png = (encoded(Image.fromarray(pictures[0]), kind) for kind in ("JPEG", "PNG"))
    cases = {b"": "empty", b"<html>": "web page", b"plain text": "unlike any", jpeg[:-99]: "cut", png[:-99]: "cut"}
    for contents, cause in cases.items():
        (tmp_path / "bad.jpg").write_bytes(contents)
        with pytest.raises(MXNetError, match=f"bad.jpg.*{cause}"):
            image.imread(tmp_path / "bad.jpg")


@pytest.mark.parametrize("size", [(7, 5), (8, 6), (23, 31), (9, 20)])
@pytest.mark.parametrize("method", range(5))
def test_resizing_without_opencv_gives_its_pixels(monkeypatch, pictures, method, size):
    resize, picture = pytest.importorskip("cv2").resize, pictures[0]
    monkeypatch.setattr(geometry, "opencv", lambda: None)
    for source in (picture, picture[1:, 2:], picture[::-1, ::-1], picture.astype(np.float32)):
        wanted = resize(source.copy(), size, interpolation=method)
        np.testing.assert_allclose(geometry.resized(source, size, method), wanted, atol=1)


def test_crops_tell_where_they_cut(pictures):
    source = pixels(pictures[0])
    assert image.center_crop(source, (6, 4))[1] == (5, 4, 6, 4)
    part, (x, y, width, height) = image.random_crop(source, (6, 4))
    np.testing.assert_array_equal(part.asnumpy(), pictures[0, y : y + height, x : x + width])
    part, (*_, width, height) = image.random_size_crop(source, (5, 3), (0.25, 0.25), (3, 3))
    assert (part.shape, width, height) == ((3, 5, 3), 12, 4)
    assert image.resize_short(source, 6).shape == (6, 8, 3)
    with pytest.raises(MXNetError, match="is not in"):
        image.fixed_crop(source, 16, 0, 2, 2)


@pytest.mark.parametrize(("kind", "wanted"), [*enumerate(["99123", "11123", "21123", "23123", "32123"])])
def test_borders(kind, wanted):
    row = image.copyMakeBorder(pixels([[[1], [2], [3]]]), 0, 0, 2, 0, type=kind, value=9)
    assert "".join(map(str, row.asnumpy().ravel())) == wanted


def test_a_quarter_turn_is_anticlockwise():
    square = np.random.rand(2, 5, 5).astype(np.float32)
    np.testing.assert_allclose(image.imrotate(nd.array(square), 90).asnumpy(), np.rot90(square, axes=(1, 2)), atol=1e-5)


def test_the_default_augmenters_crop_and_normalize(pictures):
    result = pixels(pictures[0])
    for augmenter in image.CreateAugmenter((3, 8, 10), mean=True, std=True):
        result = augmenter(result)
    wanted = (pictures[0, 2:10, 3:13] - [123.68, 116.28, 103.53]) / [58.395, 57.12, 57.375]
    np.testing.assert_allclose(result.asnumpy(), wanted, atol=1e-5)


GREY = np.array([0.299, 0.587, 0.114])


@pytest.mark.parametrize(
    ("jitters", "centre"),
    [
        ((image.BrightnessJitterAug, transforms.RandomBrightness), lambda x: 0),
        ((image.ContrastJitterAug, transforms.RandomContrast), lambda x: (x @ GREY).mean()),
        ((image.SaturationJitterAug, transforms.RandomSaturation), lambda x: (x @ GREY)[..., None]),
    ],
    ids=["brightness", "contrast", "saturation"],
)
def test_a_jitter_scales_the_distance_from_its_centre(library, pictures, jitters, centre):
    source = pictures[0] / 4 + 90
    before = source - centre(source)
    for jitter in jitters:
        after = jitter(0.3)(nd.array(source)).asnumpy() - centre(source)
        factor = (after * before).sum() / (before * before).sum()
        assert 0.7 <= factor <= 1.3 and abs(factor - 1) > 1e-4
        np.testing.assert_allclose(after, factor * before, atol=0.05)


EXACT = {
    "Resize": lambda: transforms.Resize((9, 7)),
    "Resize in proportion": lambda: transforms.Resize(6, keep_ratio=True),
    "CenterCrop": lambda: transforms.CenterCrop((6, 4)),
    "CropResize": lambda: transforms.CropResize(1, 2, 8, 6, (4, 3)),
    "RandomFlipLeftRight": lambda: transforms.RandomFlipLeftRight(1),
    "RandomFlipTopBottom": lambda: transforms.RandomFlipTopBottom(1),
    "RandomGray": lambda: transforms.RandomGray(1),
    "Normalize": lambda: transforms.HybridCompose([transforms.ToTensor(), transforms.Normalize((0.1, 0.2, 0.3), 0.5)]),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_transform_gives_the_same_on_the_host_and_in_a_graph(library, pictures, name):
    transform, source = EXACT[name](), pixels(pictures[0])
    on_host = transform(source).asnumpy()
    transform.hybridize()
    in_graph = transform(source).asnumpy()
    assert on_host.dtype == in_graph.dtype and not np.array_equal(on_host, pictures[0])
    np.testing.assert_allclose(on_host, in_graph, atol=1 if on_host.dtype == np.uint8 else 1e-4)
    np.testing.assert_array_equal(source.asnumpy(), pictures[0])


@pytest.mark.parametrize("is_np", [False, True])
def test_composing_changes_no_result_and_a_seed_repeats_it(library, pictures, is_np):
    steps = [transforms.RandomResizedCrop(8), transforms.RandomCrop(8, pad=2), transforms.RandomFlipLeftRight()]
    steps += [transforms.RandomColorJitter(0.4, 0.4, 0.4, 0.1), transforms.RandomLighting(0.1)]
    steps += [transforms.ToTensor(), transforms.Normalize(0.5, (0.2, 0.3, 0.4))]
    result = source = pixels(pictures[0]).as_np_ndarray() if is_np else pixels(pictures[0])
    mx.random.seed(3)
    for step in steps:
        result = step(result)
    mx.random.seed(3)
    composed, other = (transforms.Compose(steps)(source) for _ in range(2))
    assert type(composed) is type(source) and composed.shape == (3, 8, 8)
    np.testing.assert_allclose(composed.asnumpy(), result.asnumpy(), atol=1e-5)
    assert not np.allclose(other.asnumpy(), result.asnumpy())
