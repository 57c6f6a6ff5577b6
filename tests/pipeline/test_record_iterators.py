import numpy as np
import pytest

import gluonic as mx
from gluonic import MXNetError, image, io, recordio
from gluonic.gluon.contrib.data.vision import ImageBboxDataLoader, ImageDataLoader

WHOLE = {"data_shape": (3, 12, 16), "batch_size": 7}


def planes(pictures):
    return pictures.transpose(0, 3, 1, 2).astype(np.float32)


def data_of(iterator):
    return np.concatenate([batch.data[0].asnumpy() for batch in iterator])


def labels_of(iterator):
    iterator.reset()
    return [label for b in iterator for label in b.label[0].asnumpy()[: iterator.batch_size - b.pad].tolist()]


def test_crops_mirrors_and_normalizes(library, pack, pictures):
    options = {"mean_r": 1, "mean_g": 2, "mean_b": 3, "std_r": 4, "std_g": 5, "std_b": 6, "scale": 2, "mirror": True}
    got = data_of(io.ImageRecordIter(**pack(pictures), data_shape=(3, 8, 10), batch_size=7, **options))
    np.testing.assert_allclose(got, planes((pictures[:, 2:10, 12:2:-1] - [1, 2, 3]) * 2 / [4, 5, 6]), rtol=1e-6)


def test_integer_batches(pack, pictures):
    np.testing.assert_array_equal(data_of(io.ImageRecordUInt8Iter(**pack(pictures), **WHOLE)), planes(pictures))
    signed = data_of(io.ImageRecordInt8Iter(**pack(pictures), **WHOLE, mean_r=100, mean_g=100, mean_b=100))
    assert signed.dtype == np.int8
    np.testing.assert_array_equal(signed, np.minimum(planes(pictures) - 100, 127))


def test_random_crops_reach_every_place_either_way_round(pack, pictures):
    options = {"data_shape": (3, 11, 15), "batch_size": 80, "rand_crop": True, "rand_mirror": True}
    crops = data_of(io.ImageRecordIter(**pack(pictures[:1].repeat(80, 0)), **options))
    windows = [planes(pictures)[0, :, y : y + 11, x : x + 15] for y in (0, 1) for x in (0, 1)]
    assert {crop.tobytes() for crop in crops} == {w[..., ::step].tobytes() for w in windows for step in (1, -1)}


@pytest.mark.parametrize(
    "options",
    [
        {"random_resized_crop": True, "min_random_area": 0.3, "max_aspect_ratio": 0.3},
        {"rand_crop": True, "resize": 20, "inter_method": 10},
        {"rand_crop": True, "pad": 3},
        {"min_crop_size": 5, "max_crop_size": 9},
        {"max_rotate_angle": 20},
        {"max_shear_ratio": 0.3},
        {"min_random_scale": 0.7, "max_random_scale": 1.5},
        {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4},
        {"random_h": 30, "random_s": 30, "random_l": 30},
        {"pca_noise": 0.5},
        {"max_random_contrast": 0.3, "max_random_illumination": 9},
    ],
    ids=lambda options: list(options)[-1],
)
def test_an_augmentation_follows_the_seed_and_the_pass_but_not_the_threads(library, pack, pictures, options):
    options = {**pack(pictures), "data_shape": (3, 8, 8), "batch_size": 7, **options}
    one, two, other = (io.ImageRecordIter(**options, seed=s, preprocess_threads=n) for s, n in ((1, 1), (1, 2), (2, 2)))
    first = data_of(one)
    np.testing.assert_array_equal(data_of(two), first)
    one.reset()
    assert (data_of(other) != first).any() and (data_of(one) != first).any()


def test_a_half_turn(library, pack, pictures):
    got = data_of(io.ImageRecordIter(**pack(pictures), **WHOLE, rotate=180))
    np.testing.assert_allclose(got[..., 1:, 1:], planes(pictures)[..., :0:-1, :0:-1], atol=1)  # about (8, 6)


@pytest.mark.parametrize("has_index", [True, False])
def test_shuffled_parts_cover_the_file_once(pack, pictures, has_index):
    options = {**pack(pictures), **WHOLE, "batch_size": 3, "shuffle": True, "round_batch": False, "num_parts": 2}
    options |= {} if has_index else {"path_imgidx": None}
    first, second = (io.ImageRecordIter(**options, part_index=index) for index in (0, 1))
    orders = {tuple(labels_of(first)) for _ in range(5)}
    assert len(orders) > 1 and all(sorted([*order, *labels_of(second)]) == list(range(7)) for order in orders)


def test_a_missing_mean_image_is_computed(tmp_path, pack, pictures):
    got = data_of(io.ImageRecordIter(**pack(pictures), **WHOLE, mean_img=tmp_path / "mean.bin"))
    np.testing.assert_allclose(got, planes(pictures - pictures.mean(axis=0)), atol=1e-4)
    assert mx.nd.load(tmp_path / "mean.bin")["mean_img"].shape == (3, 12, 16)


def test_a_list_gives_the_labels(tmp_path, pack, pictures):
    (tmp_path / "new.lst").write_text("".join(f"{n}\t{-n}\t5\t{n}.png\n" for n in range(7)))
    for kind in (io.ImageRecordIter, image.ImageIter):
        iterator = kind(**pack(pictures), **WHOLE, path_imglist=tmp_path / "new.lst", label_width=2)
        assert labels_of(iterator) == [[-n, 5] for n in range(7)]


def test_a_damaged_image_is_named_and_the_next_batch_comes(tmp_path, pictures):
    with recordio.MXRecordIO(tmp_path / "bad.rec", "w") as writer:
        good = recordio.pack_img((0, 1, 0, 0), pictures[0])
        writer.write(good[:-200])
        writer.write(good)
    iterator = io.ImageRecordIter(path_imgrec=tmp_path / "bad.rec", data_shape=(3, 8, 8), batch_size=1)
    with pytest.raises(MXNetError, match=r"byte 0 of .*bad\.rec.*cut short"):
        iterator.next()
    assert iterator.next().label[0].item() == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data_shape": (12, 16, 3)}, "channels, height, width"),
        ({"label_width": 2}, "1 labels, but label_width is 2"),
        ({"random_resized_crop": True, "rand_crop": True}, "leave rand_crop"),
        ({"min_random_scale": 2}, "min_random_scale"),
        ({"path_imgrec": "absent.rec"}, "absent.rec.*Check the path"),
    ],
)
def test_bad_options_are_named(pack, pictures, options, cause):
    with pytest.raises(MXNetError, match=cause):
        io.ImageRecordIter(**pack(pictures) | WHOLE | options).next()


@pytest.mark.parametrize(
    ("handling", "first", "second"),
    [("pad", [0, 1, 2, 3, 4, 5, 6, 0, 1], 0), ("discard", [0, 1, 2, 3, 4, 5], 0), ("roll_over", [0, 1, 2, 3, 4, 5], 6)],
)
def test_image_iters_last_batch(pack, pictures, handling, first, second):
    iterator = image.ImageIter(3, (3, 12, 16), **pack(pictures), last_batch_handle=handling)
    np.testing.assert_array_equal(data_of(iterator), planes(pictures[first]))
    assert labels_of(iterator)[0] == second


def test_image_iter_and_the_loader_read_listed_files(tmp_path, folder, pictures):
    paths = sorted(folder.glob("*/*"))
    lines = (f"{n}\t{n}\t{path.parent.name}\\{path.name}\r\n" for n, path in enumerate(paths))  # as Windows writes them
    (tmp_path / "all.lst").write_text("".join(lines), "utf-8")
    options = {**WHOLE, "path_imglist": tmp_path / "all.lst", "path_root": folder}
    np.testing.assert_array_equal(data_of(image.ImageIter(**options)), planes(pictures))
    ((data, labels),) = ImageDataLoader(**options)
    np.testing.assert_allclose(data.asnumpy(), planes(pictures) / 255, atol=1e-6)
    assert labels.asnumpy().ravel().tolist() == list(range(7))


def assert_box_frames_the_white(planes, box, white=255):
    rows, columns = np.nonzero(planes[0] > 0.8 * white)
    height, width = planes.shape[1:]
    seen = columns.min() / width, rows.min() / height, (columns.max() + 1) / width, (rows.max() + 1) / height
    np.testing.assert_allclose(box, seen, atol=0.07)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rand_mirror_prob": 1},
        {"rand_pad_prob": 1, "max_pad_scale": 2},
        {"rand_crop_prob": 1, "min_crop_scales": 0.5},
    ],
)
def test_boxes_move_with_the_pixels_in_the_record_iterator(pack, boxed, options):
    (batch,) = io.ImageDetRecordIter(**pack(*boxed), data_shape=(3, 48, 48), batch_size=8, label_pad_width=9, **options)
    for number, (data, row) in enumerate(zip(batch.data[0].asnumpy(), batch.label[0].asnumpy(), strict=True)):
        assert [*row[:7], *row[11:]] == [3, 48, 48, 7, 2, 5, number, -1, -1]
        assert_box_frames_the_white(data, row[7:11])


MOVES = [{}, {"rand_mirror": True}, {"rand_pad": 1}, {"rand_crop": 1, "area_range": (0.3, 1)}]


@pytest.mark.parametrize("options", MOVES)
def test_boxes_move_with_the_pixels_in_image_det_iter(pack, boxed, options):
    (batch,) = image.ImageDetIter(8, (3, 48, 48), **pack(*boxed), **options)
    for number, (data, (row,)) in enumerate(zip(batch.data[0].asnumpy(), batch.label[0].asnumpy(), strict=True)):
        assert row[0] == number
        assert_box_frames_the_white(data, row[1:])


@pytest.mark.parametrize("options", MOVES)
def test_boxes_move_with_the_pixels_in_the_loader(pack, boxed, options):
    ((images, labels),) = ImageBboxDataLoader(8, (3, 48, 48), pack(*boxed)["path_imgrec"], **options)
    for number, (data, (row,)) in enumerate(zip(images.asnumpy(), labels.asnumpy(), strict=True)):
        assert row[4] == number
        assert_box_frames_the_white(data, row[:4] / 48, white=1)


def test_a_label_without_a_header_is_explained(pack, pictures):
    with pytest.raises(MXNetError, match="describes no objects"):
        image.ImageDetIter(1, (3, 8, 8), **pack(pictures))
