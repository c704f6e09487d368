// Products of matrices that are small enough to stay in cache.
#pragma once

#include <vector>

#include "vector.hpp"

// Rows of floats, `stride` apart.
template <class Float>
struct Strided {
    Float* data;
    Size stride;
    Float* operator[](Size row) const { return data + row * stride; }
    Strided from(Size row) const { return {(*this)[row], stride}; }
    operator Strided<const float>() const { return {data, stride}; }
};
using View = Strided<float>;
using ConstView = Strided<const float>;

// A thread's scratch space. One spare vector in each row keeps the rows out of each other's cache sets.
class Matrix : public View {
   public:
    Matrix(Size rows, Size columns) : View{nullptr, columns + LANES}, storage_(rows * stride / LANES) {
        data = reinterpret_cast<float*>(storage_.data());
    }
    Matrix(const Matrix&) = delete;

   private:
    std::vector<Vector> storage_;
};

enum class Left { PLAIN, TRANSPOSED };

// ROWS by 2 · LANES entries of a product, summed in registers.
template <Left LEFT, int ROWS>
inline void add_block(View result, ConstView left, ConstView right, Size top, Size column, Size depth) {
    Vector sums[ROWS][2] = {};
    for (Size inner = 0; inner < depth; ++inner) {
        const Vector first = load(right[inner] + column), second = load(right[inner] + column + LANES);
        for (int row = 0; row < ROWS; ++row) {
            const float factor = LEFT == Left::PLAIN ? left[top + row][inner] : left[inner][top + row];
            sums[row][0] += factor * first, sums[row][1] += factor * second;
        }
    }
#pragma GCC unroll 8
    for (int row = 0; row < ROWS; ++row) {
        float* target = result[top + row] + column;
        store(target, load(target) + sums[row][0]);
        store(target + LANES, load(target + LANES) + sums[row][1]);
    }
}

// result += left @ right. `columns` is rounded up to a multiple of 2 · LANES.
template <Left LEFT = Left::PLAIN>
void add_product(View result, ConstView left, ConstView right, Size rows, Size depth, Size columns) {
    constexpr int ROWS = LANES == 16 ? 8 : 4;
    for (Size column = 0; column < columns; column += 2 * LANES) {
        Size top = 0;
        for (; top + ROWS <= rows; top += ROWS) add_block<LEFT, ROWS>(result, left, right, top, column, depth);
        for (; top < rows; ++top) add_block<LEFT, 1>(result, left, right, top, column, depth);
    }
}

// `rows` and `columns` are those of `from`, and are rounded up to multiples of LANES.
inline void transpose(View to, ConstView from, Size rows, Size columns) {
    for (Size top = 0; top < rows; top += LANES)
        for (Size left = 0; left < columns; left += LANES) {
            Vector square[LANES];
            for (int row = 0; row < LANES; ++row) square[row] = load(from[top + row] + left);
            transpose(square);
            for (int row = 0; row < LANES; ++row) store(to[left + row] + top, square[row]);
        }
}
