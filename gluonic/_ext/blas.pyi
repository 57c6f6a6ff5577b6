from typing import Any

from gluonic._ext.launch import Launch

class Handle:
    def __init__(self, handle: int, capsule: object) -> None: ...
    def product(self, sizes: tuple[int, ...], *factors_and_types: Any) -> Launch: ...
