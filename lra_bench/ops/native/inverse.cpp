// The inverses of solve.py, by Gauss–Jordan elimination with row pivoting. `n` is a multiple of 32.
#include <algorithm>
#include <cmath>

#include "matrix.hpp"

extern "C" void invert(float* inverses, const float* matrices, Size count, Size n, Size threads) {
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (Size index = 0; index < count; ++index) {
        const View matrix{inverses + index * n * n, n};
        std::copy_n(matrices + index * n * n, n * n, matrix.data);
        std::vector<Size> pivots(n);
        std::vector<float> factors(n);
        for (Size step = 0; step < n; ++step) {
            Size& pivot = pivots[step] = step;
            for (Size row = step; row < n; ++row)
                if (std::fabs(matrix[row][step]) > std::fabs(matrix[pivot][step])) pivot = row;
            if (pivot != step) std::swap_ranges(matrix[step], matrix[step] + n, matrix[pivot]);
            // The eliminated column makes room for a column of the identity.
            for (Size row = 0; row < n; ++row) factors[row] = matrix[row][step], matrix[row][step] = row == step;
            const float scale = 1 / factors[step];
            factors[step] = 0;
            for (Size column = 0; column < n; column += LANES) {
                const Vector scaled = load(matrix[step] + column) * scale;
                store(matrix[step] + column, scaled);
                for (Size row = 0; row < n; ++row) store(matrix[row] + column, load(matrix[row] + column) - factors[row] * scaled);
            }
        }
        for (Size step = n - 1; step >= 0; --step)
            for (Size row = 0; pivots[step] != step && row < n; ++row) std::swap(matrix[row][step], matrix[row][pivots[step]]);
    }
}
