/* The cells of recurrence.c, for one dtype. */

INLINE Item TYPED(logistic)(Item x) {
    Item small = TYPED(exp_nonpositive)(x < 0 ? x : -x);
    return (x < 0 ? small : 1) / (1 + small);
}

#define GATE(number) (driven[(number) * n + i] + recurred[(number) * n + i])
#define CELL(name, ...)                                                                                     \
    static void TYPED(name)(const void *inputs, const void *own, const void *old, void *out, void *kept,    \
                            int64_t n, int64_t count) {                                                     \
        const Item *driven = inputs, *recurred = own;                                                       \
        Item *hidden = out, *memory = kept;                                                                 \
        INDEPENDENT for (int64_t i = 0; i < count; i++) { __VA_ARGS__ }                                     \
    }

CELL(rnn_relu, hidden[i] = memory[i] = GATE(0) <= 0 ? 0 : GATE(0);)
CELL(rnn_tanh, hidden[i] = memory[i] = TYPED(tanh)(GATE(0));)
CELL(gru, {
    Item candidate = TYPED(tanh)(driven[2 * n + i] + TYPED(logistic)(GATE(0)) * recurred[2 * n + i]);
    hidden[i] = memory[i] = candidate + TYPED(logistic)(GATE(1)) * (((const Item *)old)[i] - candidate);
})
CELL(lstm, {
    Item sum = TYPED(logistic)(GATE(1)) * ((const Item *)old)[i] + TYPED(logistic)(GATE(0)) * TYPED(tanh)(GATE(2));
    hidden[i] = TYPED(logistic)(GATE(3)) * TYPED(tanh)(sum);
    memory[i] = sum;
})

static void TYPED(back)(void *states, const void *seeds, const void *couplings, const void *carries,
                        const void *all_slopes, void *gradients, int64_t later, int64_t gates, int64_t n, int64_t count) {
    const Item *seed = seeds, *coupling = couplings, *carry = carries, *slopes = all_slopes;
    Item *state = states, *by_gate = gradients;
    if (gates == 4) INDEPENDENT for (int64_t i = 0; i < count; i++) by_gate[3 * n + i] = slopes[3 * n + i] * state[i];
    INDEPENDENT for (int64_t i = 0; i < count; i++) state[i] = state[i] * coupling[i] + seed[i];
    if (later) INDEPENDENT for (int64_t i = 0; i < count; i++) state[i] += state[later + i] * carry[later + i];
    for (int64_t gate = 0; gate < gates && gate < 3; gate++)
        INDEPENDENT for (int64_t i = 0; i < count; i++) by_gate[gate * n + i] = slopes[gate * n + i] * state[i];
}

static const RecurrenceLoops TYPED(loops) = {{TYPED(rnn_relu), TYPED(rnn_tanh), TYPED(gru), TYPED(lstm)}, TYPED(back)};
