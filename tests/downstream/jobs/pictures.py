"""Pictures of coloured rectangles, and what a detector finds in them."""

import numpy as np

from mxnet import nd

CLASSES = ["red", "green", "blue"]


def picture(height, width):
    """Return bytes of shape (height, width, 3), and two rows of (left, top, right, bottom, class)."""
    pixels = np.random.randint(64, size=(height, width, 3), dtype=np.uint8)
    labels = []
    for half in range(2):
        left, top = half * width // 2 + np.random.randint(width // 10), np.random.randint(height // 2)
        right, bottom = (
            left + np.random.randint(width // 4, width * 2 // 5),
            top + np.random.randint(height // 3, height // 2),
        )
        colour = np.random.randint(3)
        pixels[top:bottom, left:right, colour] += 190
        labels.append((left, top, right, bottom, colour))
    return nd.array(pixels, dtype="uint8"), np.array(labels, np.float32)


def batch(count, size):
    pictures, labels = zip(*(picture(size, size) for _ in range(count)), strict=True)
    return nd.image.to_tensor(nd.stack(*pictures)) * 2 - 1, nd.array(np.stack(labels))


def best_scores(scores):
    """An untrained detector has near ties, whose order rounding decides. The best scores do not depend on it."""
    return nd.topk(scores.reshape(0, -1), k=5, ret_typ="value")
