"""The image functions that work on the host, outside any graph: see `_imaging`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._ext import modes
from gluonic._ext.array import from_host
from gluonic._imaging import codec, geometry
from gluonic._imaging.libraries import Picture
from gluonic._operators.binding import ND
from gluonic.ndarray._sharing import numpy_view
from gluonic.ndarray.ndarray import NDArray

_CPU = Context("cpu")


def is_on_host(image: Any) -> bool:
    """Whether NumPy may stand in for the operators: the image has pixels, and no graph or gradient needs it."""
    return (
        isinstance(image, NDArray)
        and image.stype == "default"
        and image._has_data
        and not modes.current_trace()
        and not (modes.is_recording() and image._is_tracked)
        and image._dtype.kind in "fiu"
        and image.size > 0
    )


def host_pixels(image: Any, caller: str) -> Picture:
    """Return the image's own memory, for reading."""
    if not isinstance(image, NDArray):
        raise TypeError(f"{caller} takes an NDArray, not {type(image).__name__}: convert it with nd.array.")
    if not is_on_host(image):
        raise MXNetError(f"{caller} needs a dense image that has pixels, and works neither in a graph nor on the tape.")
    return numpy_view(image)


def array_of(picture: Picture, like: NDArray | None = None) -> Any:
    """Copy to a new array, of the flavour and device of `like`, or else of the current flavour."""
    if like is not None:
        return from_host(type(like), picture, picture.dtype, like.context)
    array = from_host(NDArray, picture, picture.dtype, _CPU)
    return array.as_np_ndarray() if modes.is_np_array() else array


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None, name: str | None = None) -> Any:
    """Decode the bytes of an image file to uint8 of (height, width, channels).

    `flag` is 1 for three channels, and 0 for one of grey. Without `to_rgb` the order is OpenCV's, BGR.
    """
    buf = buf.asnumpy() if isinstance(buf, NDArray) else buf
    if isinstance(buf, np.ndarray):
        buf = buf.astype(np.uint8, copy=False).ravel().data
    if not isinstance(buf, bytes | bytearray | memoryview):
        raise ValueError(f"imdecode takes the bytes of a file, not a {type(buf).__name__}. For a path, use imread.")
    return _delivered(array_of(codec.decode(buf, flag, to_rgb)), out)


def imread(filename: FilePath, flag: int = 1, to_rgb: bool = True, out: Any = None, name: str | None = None) -> Any:
    """Read an image file, and decode it as `imdecode` does."""
    return _delivered(array_of(codec.read(filename, flag, to_rgb)), out)


def imresize(src: Any, w: int, h: int, interp: int = 1, out: Any = None, name: str | None = None) -> Any:
    """Resize (height, width, channels). `interp` is 0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos)."""
    if isinstance(src, NDArray) and not is_on_host(src):
        return ND["_image_resize"](src, size=(w, h), interp=interp, out=out)
    return _delivered(array_of(geometry.resized(host_pixels(src, "imresize"), (w, h), interp), src), out)


def copyMakeBorder(
    src: Any,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: Any = None,
    name: str | None = None,
) -> Any:
    """Add a border: constant (`type` 0), replicated (1), reflected (2), wrapped (3) or reflected without the edge (4).

    The constant is `value`, or for each channel one of `values`, which zeros extend.
    """
    picture = host_pixels(src, "copyMakeBorder")
    channels = picture.shape[-1]
    fill = [*np.ravel(values), *[0] * channels][:channels] if np.size(values) else value
    return _delivered(array_of(geometry.bordered(picture, top, bot, left, right, type, fill), src), out)


def decode_planes(
    str_img: bytes,
    clip_rect: Sequence[int] = (0, 0, 0, 0),
    out: Any = None,
    index: int = 0,
    channels: int = 3,
    mean: Any = None,
) -> Any:
    """Decode to float32 of (1, channels, height, width) in BGR order, less `mean`. `image.imdecode` supersedes this.

    `clip_rect` is (x0, y0, x1, y1). Of an `out` with four axes, only the image at `index` is written.
    """
    if channels not in (1, 3):
        raise MXNetError(f"imdecode: channels is {channels}: use 1 or 3.")
    picture = codec.decode(str_img, codec.COLOUR if channels == 3 else codec.GREY, to_rgb=False)
    if any(clip_rect):
        x0, y0, x1, y1 = clip_rect
        if not (0 <= x0 < x1 <= picture.shape[1] and 0 <= y0 < y1 <= picture.shape[0]):
            raise MXNetError(f"imdecode: clip_rect {clip_rect} does not fit in an image of shape {picture.shape}.")
        picture = picture[y0:y1, x0:x1]
    planes = array_of(picture.transpose(2, 0, 1).astype(np.float32))
    planes = planes if mean is None else planes - mean
    if out is None:
        return planes.reshape((1, *planes.shape))
    out[index if out.ndim == 4 else slice(None)] = planes
    return out


def _delivered(result: NDArray, out: Any) -> Any:
    return result if out is None else result.copyto(out)
