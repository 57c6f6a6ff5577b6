/* The Arithmetic of a type that has no tuned kernels. Define Element and PLAIN(name), then include this file. */

static void PLAIN(multiply)(const Block *block) {
    enum { ROWS = 4 };
    typedef Element Row __attribute__((vector_size(PLAIN_WIDTH * sizeof(Element)), aligned(sizeof(Element))));
    const Element *bias = (const Element *)block->bias;
    for (int64_t row = 0; row < block->rows; row += ROWS) {
        const Element *a[ROWS];
        for (int r = 0; r < ROWS; r++) { /* a short tile repeats its last row */
            int64_t i = smaller(row + r, block->rows - 1);
            a[r] = (const Element *)block->a + (block->row_offsets ? block->row_offsets[i] : i * block->a_row);
        }
        for (int64_t column = 0; column < block->columns; column += PLAIN_WIDTH) {
            const Element *b = (const Element *)block->b + column / PLAIN_WIDTH * block->b_panel;
            Row sums[ROWS] = {0};
            for (int64_t k = 0; k < block->depth; k++) {
                int64_t offset = block->step_offsets ? block->step_offsets[k] : k * block->a_step;
                const Row right = *(const Row *)(b + k * block->b_step);
                if (block->depthwise)
                    EACH(r, ROWS) sums[r] += *(const Row *)(a[r] + offset + column) * right;
                else
                    EACH(r, ROWS) sums[r] += a[r][offset] * right;
            }
            Element tile[ROWS][PLAIN_WIDTH];
            for (int r = 0; r < ROWS; r++) *(Row *)tile[r] = sums[r];
            for (int64_t i = row; i < smaller(row + ROWS, block->rows); i++) {
                Element *c = (Element *)block->c + (block->c_offsets ? block->c_offsets[i] : i * block->c_row);
                for (int64_t j = column; j < smaller(column + PLAIN_WIDTH, block->columns); j++) {
                    Element value = tile[i - row][j - column];
                    if (block->accumulate) value += c[j];
                    if (bias) value += bias[j];
                    if (block->addend) value += *(Element *)((char *)(c + j) + block->addend);
                    if (block->relu) value = value <= 0 ? 0 : value > block->ceiling ? (Element)block->ceiling : value;
                    c[j] = value;
                }
            }
        }
    }
}

static void PLAIN(copy)(char *to, int64_t to_row, Matrix from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            ((Element *)to)[i * to_row + j] = ((const Element *)from.data)[i * from.row + j * from.column];
}

static void PLAIN(pack)(char *to, Matrix from, int64_t rows, int64_t columns) {
    Element *packed = (Element *)to;
    for (int64_t column = 0; column < columns; column += PLAIN_WIDTH)
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = column; j < column + PLAIN_WIDTH; j++)
                *packed++ = j < columns ? ((const Element *)from.data)[i * from.row + j * from.column] : 0;
}

static void PLAIN(sum)(char *to, const char *from, int64_t stride, int64_t count, int64_t length) {
    for (int64_t j = 0; j < length; j++) {
        Element total = 0;
        for (int64_t i = 0; i < count; i++) total += ((const Element *)from)[i * stride + j];
        ((Element *)to)[j] = total;
    }
}

#undef Element
#undef PLAIN
