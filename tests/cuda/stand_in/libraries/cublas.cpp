// The few functions of cuBLAS that gluonic calls, as its manual defines them.
#include "library.h"

enum { not_initialized = 1, invalid_value = 7, execution_failed = 13, not_supported = 15 };
enum { compute_32f = 68, compute_64f = 70, compute_tf32 = 77 };

extern "C" {

int cublasCreate_v2(Handle** handle) { return Handle::create(handle, not_initialized); }
int cublasGetVersion_v2(Handle*, int* version) { return *version = 130000, 0; }
int cublasSetStream_v2(Handle* handle, CUstream stream) { return handle->stream = stream, 0; }
int cublasSetMathMode(Handle*, int) { return 0; }

int cublasGemmStridedBatchedEx(Handle* handle, int transposes_a, int transposes_b, int m, int n, int k, void* alpha,
                               void* a_start, int a_type, int lda, long long a_spacing, void* b_start, int b_type,
                               int ldb, long long b_spacing, void* beta, void* c_start, int c_type, int ldc,
                               long long c_spacing, int count, int compute_type, int) {
    ++stand_in_calls;
    stand_in_last_mode = compute_type;
    Array a{a_start, a_type}, b{b_start, b_type}, c{c_start, c_type};
    auto fits = [&](Array matrix, int rows, int columns, int leading, long long spacing) {
        size_t span = (count - 1) * spacing + (columns - 1ll) * leading + rows;
        return leading >= rows && spacing >= 0 && handle->holds(matrix.start, span * matrix.element_size());
    };
    if (!handle->is_current() || stand_in_is_failing) return execution_failed;
    if (!fits(a, transposes_a ? k : m, transposes_a ? m : k, lda, a_spacing)) return invalid_value;
    if (!fits(b, transposes_b ? n : k, transposes_b ? k : n, ldb, b_spacing) || !fits(c, m, n, ldc, c_spacing))
        return invalid_value;
    bool suits = a_type == 1 ? compute_type == compute_64f
                             : compute_type == compute_32f || (!a_type && compute_type == compute_tf32);
    if (a_type != b_type || a_type != c_type || !suits) return not_supported;

    double scale = Array{alpha, a_type == 1}.read(0), keep = Array{beta, a_type == 1}.read(0);
    bool is_queued = handle->submit([=] {
        for (int64_t batch = 0; batch < count; ++batch)
            for (int64_t j = 0; j < n; ++j)
                for (int64_t i = 0; i < m; ++i) {
                    double sum = 0;
                    for (int64_t l = 0; l < k; ++l)
                        sum += a.read(batch * a_spacing + (transposes_a ? i * lda + l : l * lda + i)) *
                               b.read(batch * b_spacing + (transposes_b ? l * ldb + j : j * ldb + l));
                    int64_t place = batch * c_spacing + j * ldc + i;
                    c.write(place, scale * sum + (keep ? keep * c.read(place) : 0));
                }
    });
    return is_queued ? 0 : execution_failed;
}
}
