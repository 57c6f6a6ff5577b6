from collections.abc import Callable, Sequence
from typing import Any

from gluonic._ext.launch import Launch

class Plan:
    launches: tuple[Launch, ...]
    labels: tuple[Any, ...]
    card: Any
    name: str | None
    arena_bytes: int
    cost: float
    may_fail: bool
    sequel: tuple[Callable[[list[Any]], None], Plan] | None
    def __init__(
        self,
        steps: Sequence[tuple[Any, Launch, Sequence[tuple[int, int, int, int]], bool]],
        input_count: int,
        output_count: int,
        arena_bytes: int,
        constants: bytes,
    ) -> None: ...
