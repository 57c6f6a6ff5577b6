// Products of stacks of matrices with any strides.
#include "products.cuh"

// A and B are kinds of StridedFactor.
template <typename WideType, typename A, typename B> struct MatrixProduct {
    using Wide = WideType;
    struct Strides {
        i64 batch, line, depth;
    };
    struct Arguments {
        Multiplication<Wide> product;
        i64 depth;
        Strides a, b;
    };
    static constexpr bool batches_interleave = false;

    A a;
    B b;
    i64 rows, columns, depth, first_row;

    DEVICE MatrixProduct(const Arguments& given, i64 batch)
        : a{static_cast<const typename A::Element*>(given.product.a) + batch * given.a.batch, given.a.line,
            given.a.depth},
          b{static_cast<const typename B::Element*>(given.product.b) + batch * given.b.batch, given.b.line,
            given.b.depth},
          rows(given.product.rows),
          columns(given.product.columns),
          depth(given.depth),
          first_row(batch * rows) {}

    DEVICE i64 row_offset(i64 row) const { return (first_row + row) * columns; }
    DEVICE i64 column_offset(i64 column) const { return column; }
    DEVICE i64 bias_index(i64 column) const { return column; }
};
