"""Decoding and encoding pictures. EXIF's orientation is ignored, as existing labels and boxes assume."""

import io
import os
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, lookalike, path_advice
from gluonic._imaging.libraries import Picture, opencv

UNCHANGED, GREY, COLOUR = -1, 0, 1
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000")  # some others start programs
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


def read(path: FilePath, flag: int = COLOUR, to_rgb: bool = True) -> Picture:
    return decode(read_bytes(path), flag, to_rgb, f"'{os.fspath(path)}'")


def read_bytes(path: FilePath) -> bytes:
    if "\\" in (path := os.fspath(path)) and not os.path.exists(path):  # from a list that was made on Windows
        path = path.replace("\\", "/")
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise MXNetError(f"Cannot read the image '{path}': {cause}. {path_advice(path)}") from None


def decode(data: Any, flag: int = COLOUR, to_rgb: bool = True, source: str = "the buffer") -> Picture:
    """Return a picture of uint8. `UNCHANGED` keeps alpha, and also 16 bits, though Pillow only those of grey."""
    if flag not in (UNCHANGED, GREY, COLOUR):
        raise MXNetError(f"Cannot decode {source}: flag is {flag!r}: use 1 (colour), 0 (grey) or -1 (as stored).")
    data = memoryview(data)
    # OpenCV 4 paints the rest of a JPEG that is cut short grey. Pillow tells that from mere bytes after the end.
    is_suspect = not data or (data[:2] == _JPEG_START and data[-2:] != _JPEG_END)
    picture = _by_opencv(data, flag, to_rgb) if opencv() and not is_suspect else None
    if picture is None:
        picture = _by_pillow(data, flag, source)
        picture = picture if to_rgb else _red_and_blue_swapped(picture)
    return picture if picture.ndim == 3 else picture[..., np.newaxis]


def encode(picture: Picture, suffix: str, quality: int, is_rgb: bool) -> bytes:
    """`quality` is JPEG's and WebP's, up to 100, or PNG's compression, where all above 9 is 9."""
    suffix = f".{suffix.lower().lstrip('.')}"
    channels = picture.shape[2] if picture.ndim == 3 else 1
    if suffix not in SUFFIXES or picture.ndim not in (2, 3) or channels not in (1, 3, 4) or not picture.size:
        raise MXNetError(
            f"Cannot encode an array of shape {picture.shape} as {suffix}: give (height, width) with 1, 3 or 4 "
            f"channels, and one of {', '.join(SUFFIXES)}."
        )
    is_jpeg = suffix in (".jpg", ".jpeg")
    if picture.dtype != np.uint8 and not (picture.dtype == np.uint16 and suffix in (".png", ".tif", ".tiff")):
        picture = np.clip(np.rint(picture), 0, 255).astype(np.uint8)
    picture = picture.reshape(picture.shape[:2]) if channels == 1 else picture[..., : 3 if is_jpeg else 4]
    try:
        if cv2 := opencv():
            option = {".png": cv2.IMWRITE_PNG_COMPRESSION, ".webp": cv2.IMWRITE_WEBP_QUALITY}.get(suffix)
            option = cv2.IMWRITE_JPEG_QUALITY if is_jpeg else option
            options = [] if option is None else [option, min(quality, 9) if suffix == ".png" else quality]
            is_done, data = cv2.imencode(suffix, _red_and_blue_swapped(picture) if is_rgb else picture, options)
            if not is_done:
                raise ValueError("the format cannot hold it")
            return data.tobytes()
        from PIL import Image

        stream = io.BytesIO()
        image = Image.fromarray(picture if is_rgb else _red_and_blue_swapped(picture))
        named = {"compress_level": min(quality, 9)} if suffix == ".png" else {"quality": quality}
        image.save(stream, Image.registered_extensions()[suffix], **({} if "tif" in suffix else named))
        return stream.getvalue()
    except Exception as error:
        raise MXNetError(f"Cannot encode a {picture.dtype} picture {picture.shape} as {suffix}: {error}.") from error


def _by_opencv(data: memoryview, flag: int, to_rgb: bool) -> Picture | None:
    cv2 = opencv()
    flags = flag if flag == UNCHANGED else flag | cv2.IMREAD_IGNORE_ORIENTATION
    if to_rgb and flag == COLOUR and data[:2] == _JPEG_START and hasattr(cv2, "IMREAD_COLOR_RGB"):  # from 4.11
        flags, to_rgb = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION, False
    try:
        picture = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # such as a size past its limit
        return None
    if picture is None or picture.ndim == 2 or not to_rgb:
        return picture
    if picture.shape[2] == 3 and picture.dtype == np.uint8:
        return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB, dst=picture)
    return _red_and_blue_swapped(picture)


def _by_pillow(data: memoryview, flag: int, source: str) -> Picture:
    from PIL import Image, UnidentifiedImageError

    try:
        image: Any = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
        if image.mode.startswith("I"):  # 16 bits of grey, which Pillow would clip to 8
            if flag == UNCHANGED:
                return np.asarray(image).astype(np.uint16)
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if flag == GREY and image.format == "JPEG":
            image.draft("L", None)  # the stored luma
        if "transparency" in image.info and image.mode == "P":
            image = image.convert("RGBA")
        stored = "L" if image.mode in ("1", "L") else "RGBA" if image.mode.endswith("A") else "RGB"
        mode = {UNCHANGED: stored, GREY: "L", COLOUR: "RGB"}[flag]
        return np.asarray(image if image.mode == mode else image.convert(mode))
    except UnidentifiedImageError:
        start = bytes(data[:64])
        cause = lookalike(start) or f"it starts with {start[:8]!r}, unlike any image. Give a JPEG, PNG or the like."
    except Image.DecompressionBombError as error:
        cause = f"it is too large. {error}"
    except Exception as error:  # the decoders raise errors of many kinds
        cause = f"{error}. The image is cut short or damaged: copy or download it again, or leave it out."
    raise MXNetError(f"Cannot decode {source}: {cause if data else 'it is empty. Give the bytes of an image file.'}")


def _red_and_blue_swapped(picture: Picture) -> Picture:
    has_colour = picture.ndim == 3 and picture.shape[2] >= 3
    return picture.take([2, 1, 0, 3][: picture.shape[2]], axis=2) if has_colour else picture
