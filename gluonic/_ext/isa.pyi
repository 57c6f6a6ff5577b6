USABLE: tuple[str, ...]
NAME: str
INDEX: int
