// The two loops of krylov.py, one channel at a time so that its powers stay in cache. `n` is a multiple of 32.
#include <algorithm>

#include "matrix.hpp"

namespace {

// A row of krylov.py's `_doublings`.
struct Doubling {
    Size is_fine, known, total;
};

// to = scale · from
void assign(View to, ConstView from, float scale, Size rows, Size n) {
    for (Size row = 0; row < rows; ++row)
        std::transform(from[row], from[row] + n, to[row], [scale](float value) { return scale * value; });
}

}  // namespace

extern "C" void krylov_tables(float* fine, float* coarse, float* powers, const Doubling* doublings, Size count,
                              Size channels, Size n, Size fine_rows, Size coarse_rows, Size threads) {
#pragma omp parallel num_threads(threads)
    {
        Matrix transposed(n, n);
#pragma omp for schedule(dynamic)
        for (Size channel = 0; channel < channels; ++channel)
            for (Size index = 0; index < count; ++index) {
                const auto [is_fine, known, total] = doublings[index];
                const View power{powers + (index * channels + channel) * n * n, n};
                if (index) {
                    const View half = power.from(-channels * n);
                    assign(power, half, 2, n, n);
                    add_product(power, half, half, n, n, n);
                }
                if (is_fine) transpose(transposed, power, n, n);
                const View table{is_fine ? fine + channel * fine_rows * n : coarse + channel * coarse_rows * n, n};
                assign(table.from(known), table, 1, total - known, n);
                add_product(table.from(known), table, is_fine ? transposed : power, total - known, n, n);
            }
    }
}

extern "C" void krylov_tables_backward(float* increment_grad, float* fine_grad, float* coarse_grad, const float* fine,
                                       const float* coarse, const float* powers, const Doubling* doublings, Size count,
                                       Size channels, Size n, Size fine_rows, Size coarse_rows, Size threads) {
#pragma omp parallel num_threads(threads)
    {
        Matrix transposed(n, n), square_grad(n, n);
#pragma omp for schedule(dynamic)
        for (Size channel = 0; channel < channels; ++channel) {
            const View power_grad{increment_grad + channel * n * n, n};
            std::fill_n(power_grad.data, n * n, 0.0f);
            for (Size index = count - 1; index >= 0; --index) {
                const auto [is_fine, known, total] = doublings[index];
                const ConstView power{powers + (index * channels + channel) * n * n, n};
                transpose(transposed, power, n, n);
                if (index < count - 1) {
                    assign(square_grad, power_grad, 1, n, n);
                    assign(power_grad, square_grad, 2, n, n);
                    add_product(power_grad, square_grad, transposed, n, n, n);
                    add_product(power_grad, transposed, square_grad, n, n, n);
                }
                const Size rows = total - known, start = channel * (is_fine ? fine_rows : coarse_rows) * n;
                const View table_grad{(is_fine ? fine_grad : coarse_grad) + start, n};
                const ConstView source{(is_fine ? fine : coarse) + start, n}, new_grad = table_grad.from(known);
                for (Size at = 0; at < rows * n; ++at) table_grad.data[at] += new_grad.data[at];
                add_product(table_grad, new_grad, is_fine ? power : transposed, rows, n, n);
                add_product<Left::TRANSPOSED>(power_grad, is_fine ? new_grad : source, is_fine ? source : new_grad, n, rows, n);
            }
        }
    }
}
