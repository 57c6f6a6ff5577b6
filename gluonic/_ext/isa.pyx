"""The choice of instruction set, made once when gluonic is imported."""

from gluonic._base import settings


cdef extern from "simd/isa.h":
    const char* ISA_NAMES
    int usable_isa_count()


USABLE = tuple(ISA_NAMES.decode().split()[:usable_isa_count()])
NAME = settings.choice("GLUONIC_ISA", USABLE, default=USABLE[len(USABLE) - 1])
INDEX = USABLE.index(NAME)
