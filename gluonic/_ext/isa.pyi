USABLE: tuple[str, ...]
NAME: str
INDEX: int
HAS_VNNI: bool
HAS_BFLOAT16: bool
FAST_WORDS: set[str]
