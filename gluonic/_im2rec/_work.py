"""Listing images, and packing them."""

import collections
import glob
import os
import random
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from concurrent import futures

from gluonic import recordio
from gluonic._base import settings
from gluonic._base.errors import MXNetError
from gluonic._base.files import atomic_write
from gluonic._formats import tables, text
from gluonic._imaging import codec, geometry


def run(options: Namespace) -> None:
    if not os.path.isdir(options.root):
        raise MXNetError(f"'{options.root}' is not a folder: give the prefix first, and then the folder of images.")
    if options.list:
        _write_lists(options)
        return
    prefix = os.path.join(options.prefix, "") if os.path.isdir(options.prefix) else options.prefix
    lists = [prefix] if prefix.lower().endswith(".lst") else sorted(glob.glob(f"{glob.escape(prefix)}*.lst"))
    if os.path.isdir(options.prefix):  # as in `im2rec photos photos`, whose list lies beside the folder
        lists = lists or sorted(glob.glob(f"{glob.escape(options.prefix)}*.lst"))
    if not lists:
        raise MXNetError(f"There is no list '{options.prefix}*.lst': make one with --list.")
    if options.resize < 0 or not 0 <= options.quality <= 100 or (options.num_thread or 1) < 1:
        raise MXNetError("--resize and --num-thread must be positive, and --quality from 0 to 100.")
    if options.pass_through and (options.resize or options.center_crop or options.color != 1):
        raise MXNetError("--pass-through changes no image: leave out --resize, --center-crop and --color.")
    for path in lists:
        _pack(path, options)


def _write_lists(options: Namespace) -> None:
    train, test = options.train_ratio, options.test_ratio
    train = 1 - test if train == 1 else train
    if not (train >= 0 and test >= 0 and train + test <= 1 + 1e-9 and options.chunks >= 1):
        raise MXNetError("--train-ratio and --test-ratio must be shares of at most 1 together, and --chunks positive.")
    lines = [f"{key}\t{label:f}\t{path}\n" for key, (label, path) in enumerate(_labelled_images(options))]
    if not lines:
        fix = "Check --exts." if options.recursive else "For those in its folders, add --recursive."
        raise MXNetError(f"'{options.root}' has no images. {fix}")
    if options.shuffle:
        random.Random(100).shuffle(lines)
    size = -(-len(lines) // options.chunks)
    for number, start in enumerate(range(0, len(lines), size)):
        chunk, stem = (
            lines[start : start + size],
            f"{options.prefix}_{number}" if options.chunks > 1 else options.prefix,
        )
        first = int(len(chunk) * test)
        last = len(chunk) if train + test > 1 - 1e-9 else first + int(len(chunk) * train)
        parts = (
            {"": chunk} if train == 1 else {"_test": chunk[:first], "_train": chunk[first:last], "_val": chunk[last:]}
        )
        for name, part in parts.items():
            if part:
                with atomic_write(f"{stem}{name}.lst") as file:
                    file.write(os.fsencode("".join(part)))
                print(f"{stem}{name}.lst: {len(part):,} images")


def _labelled_images(options: Namespace) -> Iterator[tuple[int, str]]:
    suffixes = tuple(f".{suffix.lower().lstrip('.')}" for suffix in options.exts or codec.SUFFIXES)
    label, seen = 0, set()
    for folder, below, names in os.walk(options.root, followlinks=True):
        seen.add(os.path.realpath(folder))  # a link may lead back
        fresh = (name for name in below if name[0] != "." and os.path.realpath(os.path.join(folder, name)) not in seen)
        below[:] = sorted(fresh) if options.recursive else []
        images = [name for name in sorted(names) if name.lower().endswith(suffixes) and not name.startswith("._")]
        for name in images:
            path = os.path.relpath(os.path.join(folder, name), options.root)
            if set(path) & set("\t\r\n") or path != path.strip():
                raise MXNetError(f"A list cannot hold the path {path!r}: rename it, without the tab, break or space.")
            yield label, f"./{path}" if path.startswith('"') else path
        if images and options.recursive:
            print(os.fsencode(os.path.relpath(folder, options.root)).decode(errors="replace"), label)
            label += 1


def _pack(path: str, options: Namespace) -> None:
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        images = tables.image_list(path)
    for note in notes:
        _warn(note.message)
    if not images:
        raise MXNetError(f"'{path}' lists no images: make it again with --list.")
    if not options.pack_label and any(len(image.labels) > 1 for image in images):
        _warn(f"'{path}' has several labels for an image, and without --pack-label only the first is stored.")
    stem = os.path.splitext(path)[0]
    with recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w") as writer:
        for image, pending in _in_order(images, options):
            try:
                encoded = pending.result()
            except MXNetError as error:
                if not options.skip_bad:
                    raise text.error(path, image.line, f"{error} To go on without it, add --skip-bad.") from None
                _warn(f"'{path}', line {image.line}, is left out: {error}")
                continue
            label = image.labels if options.pack_label and len(image.labels) > 1 else image.labels[0]
            writer.write_idx(image.key, recordio.pack((0, label, image.key, 0), encoded))
    print(f"{stem}.rec: {len(writer.keys):,} images, {writer.tell():,} bytes")


def _in_order(
    images: list[tables.ListedImage], options: Namespace
) -> Iterator[tuple[tables.ListedImage, futures.Future[bytes]]]:
    threads = min(options.num_thread or settings.usable_cores(), settings.MAX_THREADS)
    ahead: collections.deque[tuple[tables.ListedImage, futures.Future[bytes]]] = collections.deque()
    with futures.ThreadPoolExecutor(threads) as pool:
        for image in images:
            ahead.append((image, pool.submit(_encoded, os.path.join(options.root, image.path), options)))
            if len(ahead) > 4 * threads:
                yield ahead.popleft()
        yield from ahead


def _encoded(path: str, options: Namespace) -> bytes:
    if options.pass_through:
        return codec.read_bytes(path)
    picture = codec.read(path, options.color)
    size = geometry.size_of(picture)
    if options.center_crop:
        picture, size = geometry.cropped(picture, geometry.central_box(size, (min(size),) * 2)), (min(size),) * 2
    if options.resize:
        picture = geometry.resized(picture, geometry.with_short_side(size, options.resize), geometry.LINEAR)
    return codec.encode(picture, options.encoding, options.quality, is_rgb=True)


def _warn(message: object) -> None:
    print(f"gluonic: warning: {message}", file=sys.stderr)
