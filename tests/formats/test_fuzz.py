import random

import pytest
from fuzz import TARGETS, is_read

PIECES = [
    b"\0",
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"9" * 25,
    b"-1",
    b"e999",
    b"nan",
    b"null",
    *(bytes([c]) for c in b'\n\t ,;:"#[]{}()'),
]


def mutated(contents, generator):
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(contents) + 1)
        piece = generator.choice([*PIECES, b"", generator.randbytes(1), contents[generator.randint(0, start) : start]])
        contents = contents[:start] + piece + contents[start + generator.choice([0, 1, len(piece), len(piece)]) :]
    return contents


@pytest.mark.parametrize("target", TARGETS)
def test_a_changed_file_is_read_or_refused(tmp_path, seed, target):
    path, generator = tmp_path / "file", random.Random(seed)
    TARGETS[target][0](path)
    good = path.read_bytes()
    assert is_read(target, path, good)
    assert {is_read(target, path, mutated(good, generator)) for _ in range(300)} == {True, False}
