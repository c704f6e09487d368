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
template <Left LEFT, int ROWS, class Use>
inline void product_block(ConstView left, ConstView right, Size top, Size column, Size depth, Use use) {
    Vector sums[ROWS][2] = {};
    for (Size inner = 0; inner < depth; ++inner) {
        const Vector first = load(right[inner] + column), second = load(right[inner] + column + LANES);
        for (int row = 0; row < ROWS; ++row) {
            const float factor = LEFT == Left::PLAIN ? left[top + row][inner] : left[inner][top + row];
            sums[row][0] += factor * first, sums[row][1] += factor * second;
        }
    }
#pragma GCC unroll 8
    for (int row = 0; row < ROWS; ++row) use(top + row, column, sums[row][0]), use(top + row, column + LANES, sums[row][1]);
}

// Calls use(row, column, vector) over left @ right. `columns` is rounded up to a multiple of 2 · LANES.
template <Left LEFT = Left::PLAIN, class Use>
void with_product(ConstView left, ConstView right, Size rows, Size depth, Size columns, Use use) {
    constexpr int ROWS = LANES == 16 ? 8 : 4;
    const Size whole = rows - rows % ROWS;
    for (Size column = 0; column < columns; column += 2 * LANES) {
        for (Size top = 0; top < whole; top += ROWS) product_block<LEFT, ROWS>(left, right, top, column, depth, use);
        for (Size top = whole; top < rows; ++top) product_block<LEFT, 1>(left, right, top, column, depth, use);
    }
}

// result += left @ right
template <Left LEFT = Left::PLAIN>
void add_product(View result, ConstView left, ConstView right, Size rows, Size depth, Size columns) {
    with_product<LEFT>(left, right, rows, depth, columns,
                       [result](Size i, Size j, Vector sum) { store(result[i] + j, load(result[i] + j) + sum); });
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
