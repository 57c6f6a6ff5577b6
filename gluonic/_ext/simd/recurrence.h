#pragma once
#include <stdint.h>

#include "isa.h"

enum { RNN_RELU, RNN_TANH, GRU, LSTM, CELL_KINDS };

/* One step of one sample with n units. Gates lie one after another, n apart. */
typedef void (*CellStep)(const void *driven, const void *recurred, const void *old_memory, void *hidden, void *memory,
                         int64_t n);

typedef struct {
    CellStep by_kind[CELL_KINDS];
} RecurrenceLoops;

typedef struct {
    const RecurrenceLoops *by_dtype[2];
} RecurrenceTable;

DECLARE_FOR_EACH_ISA(RecurrenceTable, recurrence)
