import numpy as np
import pytest
from PIL import Image

from gluonic import recordio
from gluonic._imaging import libraries


@pytest.fixture(params=["opencv", "pillow"])
def library(request, monkeypatch):
    """Run a test with each image library."""
    if request.param == "opencv":
        pytest.importorskip("cv2")
    monkeypatch.setenv("GLUONIC_IMAGE_LIBRARY", request.param)
    libraries.opencv.cache_clear()
    yield request.param
    libraries.opencv.cache_clear()


@pytest.fixture
def pictures():
    """Seven RGB pictures of noise, 12 high and 16 wide."""
    return np.random.randint(0, 256, (7, 12, 16, 3), np.uint8)


@pytest.fixture
def pack(tmp_path):
    """Write pictures without loss, by default labelled with their numbers, and return an iterator's options."""

    def write(pictures, labels=None, name="images"):
        paths = {"path_imgidx": str(tmp_path / f"{name}.idx"), "path_imgrec": str(tmp_path / f"{name}.rec")}
        with recordio.MXIndexedRecordIO(*paths.values(), "w") as writer:
            for key, picture in enumerate(pictures):
                header = 0, key if labels is None else labels[key], key, 0
                writer.write_idx(key, recordio.pack_img(header, picture[..., ::-1], 1, ".png"))
        return paths

    return write


@pytest.fixture
def folder(tmp_path, pictures):
    """The pictures as files: four in `cats`, and three in `chiens é`."""
    for number, picture in enumerate(pictures):
        path = (
            tmp_path
            / "photos"
            / ("cats" if number < 4 else "chiens é")
            / f"{number} a.{['png', 'PNG', 'bmp'][number % 3]}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    return tmp_path / "photos"


@pytest.fixture
def boxed():
    """Black pictures of 60 by 40 with one white box each, and their labels for detection."""
    pictures, labels = np.zeros((8, 40, 60, 3), np.uint8), []
    for number, picture in enumerate(pictures):
        left, top = 6 + 2 * number, 4 + number
        picture[top : top + 20, left : left + 24] = 255
        labels.append([2, 5, number, left / 60, top / 40, (left + 24) / 60, (top + 20) / 40])
    return pictures, labels
