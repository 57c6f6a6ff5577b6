import colorsys

import numpy as np
from record import Case, record

IMAGES = [Case((4, 5, 3)), Case((2, 3, 4, 1)), Case((0, 4, 4, 3))]
NO_IMAGE = [Case((4, 5)).raising("must be an image")]
LUMA = np.array([0.299, 0.587, 0.114])

record(
    "_image_to_tensor",
    lambda x: np.moveaxis(x, -1, -3) / 255,
    IMAGES,
    NO_IMAGE,
    dtype=lambda _: np.dtype("f4"),
    differentiable=False,
)
record(
    "_image_normalize",
    lambda x, mean=0, std=1: (x - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1)),
    [Case((3, 4, 2), mean=(1, 0, -1), std=(2, 1, 4)), Case((2, 1, 3, 3), std=2), Case((0, 3, 2, 2))],
    [Case((3, 2, 2), mean=(1, 2)).raising("3 channels")],
)
record(
    "_image_crop",
    lambda image, x, y, width, height: image[..., y : y + height, x : x + width, :],
    [Case((4, 5, 3), x=2, y=1, width=3, height=2), Case((2, 3, 4, 1), x=0, y=0, width=1, height=3)],
    [Case((4, 5, 3), x=3, y=0, width=3, height=1).raising("does not fit")],
    integers=True,
)
for name, axis in (("left_right", -2), ("top_bottom", -3)):
    record(f"_image_flip_{name}", lambda x, axis=axis: np.flip(x, axis), IMAGES, NO_IMAGE, integers=True)
    record(
        f"_image_random_flip_{name}",
        lambda x, p, axis=axis: np.flip(x, axis) if p else x,
        [Case((4, 5, 3), p=1), Case((2, 3, 4, 1), p=0)],
        [Case((4, 5, 3), p=2).raising("between 0 and 1")],
        integers=True,
    )


def stretching(size, count, interp):
    """Return the matrix that resizes one axis."""
    if interp == 3:
        return np.eye(size).repeat(count, 0).reshape(count, size, size).mean(1)
    centers = np.arange(count) * size // count if interp == 0 else (np.arange(count) + 0.5) * size / count - 0.5
    return np.stack([np.interp(centers, np.arange(size), unit) for unit in np.eye(size)], 1)


def resize(x, size, keep_ratio=False, interp=1):
    rows, columns = x.shape[-3:-1]
    width, height = (size * columns // rows, size) if keep_ratio else size
    return np.einsum("ih,jw,...hwc->...ijc", stretching(rows, height, interp), stretching(columns, width, interp), x)


record(
    "_image_resize",
    resize,
    [
        Case((4, 5, 3), size=(7, 3)),
        Case((2, 4, 6, 1), size=2, keep_ratio=True, interp=0),
        Case((7, 5, 3), size=(6, 3), interp=3),
    ],
    [Case((4, 5, 3), size=(0, 2)).raising("cannot resize"), Case((4, 5, 3), size=2, interp=7).raising("interp is 7")],
)
record(
    "_image_random_crop",
    lambda x, width, height, **place: x[2:, :3] if height == 2 else resize(x[:, :4], (8, 8)),
    [
        Case((4, 5, 3), width=3, height=2, xrange=(0, 0), yrange=(1, 1)),
        Case((4, 5, 3), width=8, height=8, xrange=(0, 0)),
    ],
    [Case((4, 5, 3), width=1, height=1, xrange=(0, 2)).raising("must lie within")],
)
record(
    "_image_random_resized_crop",
    lambda x, width, height, area, **ranges: resize(x, (width, height)) if area == (1, 1) else x[1:3, 1:3],
    [Case((4, 4, 3), width=3, height=2, area=(1, 1), ratio=(1, 1)), Case((4, 5, 1), width=2, height=2, area=(2, 3))],
    [Case((4, 5, 3), width=1, height=1, area=(0, 1)).raising("must be ranges")],
)


def grey(x):
    return x @ LUMA[:, None] if x.shape[-1] == 3 else x


def turned(x, turns):
    def turn(pixel):
        hue, lightness, saturation = colorsys.rgb_to_hls(*pixel)
        return colorsys.hls_to_rgb(hue + turns, lightness, saturation)

    return np.apply_along_axis(turn, -1, x) if x.shape[-1] == 3 else x


for name, adjust in {
    "brightness": np.multiply,
    "contrast": lambda x, factor: x * factor + grey(x).mean((-3, -2), keepdims=True) * (1 - factor),
    "saturation": lambda x, factor: x * factor + grey(x) * (1 - factor),
    "hue": turned,
}.items():
    record(
        f"_image_random_{name}",
        lambda x, min_factor, max_factor, adjust=adjust: adjust(x, min_factor),
        [Case(shape, min_factor=0.25, max_factor=0.25) for shape in ((4, 5, 3), (2, 3, 4, 1))],
        [Case((4, 5, 2), min_factor=0, max_factor=1).raising("1 or 3 channels")],
        domain=(0.1, 0.9),
    )

COMPONENTS = np.array([[-0.5675, -0.5808, -0.5836], [0.7192, -0.0045, -0.6948], [0.4009, -0.8140, 0.4203]])
record(
    "_image_adjust_lighting",
    lambda x, alpha: x + np.multiply(alpha, [55.46, 4.794, 1.148]) @ COMPONENTS,
    [Case((4, 5, 3), alpha=(0.01, -0.1, 0.2))],
    [Case((4, 5, 3), alpha=(1, 2)).raising("three numbers")],
)


def is_shifted_alike(result, x):
    assert 0 < np.abs(result - x).max() < 10
    np.testing.assert_allclose(result - x, np.broadcast_to((result - x)[0, 0], x.shape), atol=1e-5)


def keeps_its_greys_in_proportion(result, x):
    ratios = grey(result) / grey(x)
    assert 0.5 <= ratios.min() <= 1.5
    np.testing.assert_allclose(ratios, ratios.min(), rtol=1e-5)
    assert not np.allclose(result, x * ratios)


record("_image_random_lighting", None, [Case((4, 5, 3))], NO_IMAGE, check=is_shifted_alike)
record(
    "_image_random_color_jitter",
    None,
    [Case((4, 5, 3), brightness=0.5, contrast=0, saturation=0.5, hue=0)],
    [Case((4, 5, 3), brightness=-1, contrast=0, saturation=0, hue=0).raising("negative")],
    check=keeps_its_greys_in_proportion,
    domain=(0.5, 1),
)
