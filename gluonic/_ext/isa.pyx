"""The choice of instruction set, made once when gluonic is imported."""

from gluonic._base import settings


cdef extern from "simd/isa.h":
    const char* ISA_NAMES
    int usable_isa_count()
    bint has_vnni()
    bint has_bfloat16()


USABLE = tuple(ISA_NAMES.decode().split()[:usable_isa_count()])
NAME = settings.choice("GLUONIC_ISA", USABLE, default=USABLE[len(USABLE) - 1])
INDEX = USABLE.index(NAME)
HAS_VNNI, HAS_BFLOAT16 = NAME == "avx512" and has_vnni(), NAME == "avx512" and has_bfloat16()
# The dtypes whose dot products have an instruction of their own, which beats float32's.
FAST_WORDS = {
    name for name, has in (("uint8", HAS_VNNI), ("int16", "avx2" in USABLE), ("bfloat16", HAS_BFLOAT16)) if has
}
