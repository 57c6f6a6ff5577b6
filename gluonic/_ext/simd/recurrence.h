#pragma once
#include <stdint.h>

#include "isa.h"

enum { RNN_RELU, RNN_TANH, GRU, LSTM, CELL_KINDS };

/* One step of `count` of one sample's n units. Gates lie one after another, n apart. */
typedef void (*CellStep)(const void *driven, const void *recurred, const void *old_memory, void *hidden, void *memory,
                         int64_t n, int64_t count);
/* The way back, as `recur_back` defines it: `state` holds the hidden state's gradient, and gets the memory's. The next
 * step's states and carries lie `later` items on, or there is none and that is 0. */
typedef void (*CellBack)(void *state, const void *seeds, const void *couplings, const void *carries, const void *slopes,
                         void *by_gate, int64_t later, int64_t gates, int64_t n, int64_t count);

typedef struct {
    CellStep by_kind[CELL_KINDS];
    CellBack back;
} RecurrenceLoops;

typedef struct {
    const RecurrenceLoops *by_dtype[2];
} RecurrenceTable;

DECLARE_FOR_EACH_ISA(RecurrenceTable, recurrence)
