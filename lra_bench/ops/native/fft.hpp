// A complex FFT for convolution. It leaves the frequencies in a scrambled order, which products do not mind and
// the inverse undoes.
#pragma once

#include <cmath>
#include <vector>

#include "vector.hpp"

template <class Real>
struct Complex {
    Real re, im;
    Complex conj() const { return {re, -im}; }
    Complex times_i() const { return {-im, re}; }
    Complex operator+(const Complex& other) const { return {re + other.re, im + other.im}; }
    Complex operator-(const Complex& other) const { return {re - other.re, im - other.im}; }
    Complex operator*(float scale) const { return {re * scale, im * scale}; }
    template <class Other>
    Complex operator*(const Complex<Other>& other) const {
        return {re * other.re - im * other.im, re * other.im + im * other.re};
    }
};

using Row = Complex<Vector>;  // LANES consecutive points
using Rows = std::vector<Row>;

inline Complex<float> root_of_unity(Size power, Size order) {
    const double angle = -2 * M_PI * power / order;
    return {float(std::cos(angle)), float(std::sin(angle))};
}

// Transforms every run of `size` rows down its columns, all lanes at once. `size` is 2ᵃ or 3 · 2ᵃ.
class ColumnFft {
   public:
    explicit ColumnFft(Size size) : size_(size) {
        for (Size power = 0; power < size; ++power) roots_.push_back(root_of_unity(power, size));
        for (Size span = size; span > 1; span /= radices_.back())
            radices_.push_back(span % 3 == 0 ? 3 : __builtin_ctzll(span) % 2 ? 2 : 4);
    }

    void forward(Rows& rows) const {
        Size span = size_;
        for (int radix : radices_) pass<false>(rows, span, radix), span /= radix;
    }

    void inverse(Rows& rows) const {
        Size span = 1;
        for (auto radix = radices_.rbegin(); radix != radices_.rend(); ++radix) pass<true>(rows, span *= *radix, *radix);
    }

    // The frequency that `forward` leaves in this row: its index with the digits reversed.
    Size frequency(Size row) const {
        Size reversed = 0, span = size_;
        for (int radix : radices_) {
            reversed += row / (span / radix) * (size_ / span);
            row %= span /= radix;
        }
        return reversed;
    }

   private:
    template <bool INVERSE>
    void pass(Rows& rows, Size span, int radix) const {
        if (radix == 2) pass<INVERSE, 2>(rows, span);
        if (radix == 3) pass<INVERSE, 3>(rows, span);
        if (radix == 4) pass<INVERSE, 4>(rows, span);
    }

    template <bool INVERSE, int RADIX>
    void pass(Rows& rows, Size span) const {
        const Size gap = span / RADIX, root_step = size_ / span;
        const Complex<float>* roots = roots_.data();
        for (Row *run = rows.data(), *end = run + rows.size(); run < end; run += span)
            for (Size offset = 0; offset < gap; ++offset) {
                Row x[RADIX];
                for (int k = 0; k < RADIX; ++k) x[k] = {run[offset + k * gap].re, run[offset + k * gap].im};
                if (INVERSE && offset)
                    for (int k = 1; k < RADIX; ++k) x[k] = x[k] * roots[k * offset * root_step].conj();
                butterfly<INVERSE>(x);
                if (!INVERSE && offset)
                    for (int k = 1; k < RADIX; ++k) x[k] = x[k] * roots[k * offset * root_step];
                for (int k = 0; k < RADIX; ++k) run[offset + k * gap].re = x[k].re, run[offset + k * gap].im = x[k].im;
            }
    }

    template <bool INVERSE, int RADIX>
    static void butterfly(Row (&x)[RADIX]) {
        Row middle, turn;
        if constexpr (RADIX == 2) {
            middle = x[0] - x[1];
            x[0] = x[0] + x[1], x[1] = middle;
            return;
        } else if constexpr (RADIX == 3) {
            const Row sum = x[1] + x[2];
            middle = x[0] - sum * 0.5f, turn = (x[1] - x[2]).times_i() * float(std::sqrt(0.75));
            x[0] = x[0] + sum;
        } else {
            const Row even = x[0] + x[2], odd = x[1] + x[3];
            middle = x[0] - x[2], turn = (x[1] - x[3]).times_i();
            x[0] = even + odd, x[2] = even - odd;
        }
        x[INVERSE ? RADIX - 1 : 1] = middle - turn;
        x[INVERSE ? 1 : RADIX - 1] = middle + turn;
    }

    Size size_;
    std::vector<int> radices_;
    std::vector<Complex<float>> roots_;
};

// The four-step FFT of `size` points, a multiple of LANES²: down the columns, a twiddle, then along the rows,
// which a transpose of each square turns into columns. The inverse is not divided by `size`.
class Fft {
   public:
    explicit Fft(Size size) : down_(size / LANES), along_(LANES), twiddles_(size / LANES) {
        for (Size row = 0; row < size / LANES; ++row)
            for (int lane = 0; lane < LANES; ++lane) {
                const auto root = root_of_unity(down_.frequency(row) * lane, size);
                twiddles_[row].re[lane] = root.re, twiddles_[row].im[lane] = root.im;
            }
    }

    void forward(Rows& rows) const {
        down_.forward(rows);
        for (Size first = 0; first < Size(rows.size()); first += LANES) {
            for (Size row = first; row < first + LANES; ++row) rows[row] = rows[row] * twiddles_[row];
            transpose_square(&rows[first]);
        }
        along_.forward(rows);
    }

    void inverse(Rows& rows) const {
        along_.inverse(rows);
        for (Size first = 0; first < Size(rows.size()); first += LANES) {
            transpose_square(&rows[first]);
            for (Size row = first; row < first + LANES; ++row) rows[row] = rows[row] * twiddles_[row].conj();
        }
        down_.inverse(rows);
    }

   private:
    static void transpose_square(Row* rows) {
        for (Vector Row::*part : {&Row::re, &Row::im}) {
            Vector square[LANES];
            for (int row = 0; row < LANES; ++row) square[row] = rows[row].*part;
            transpose(square);
            for (int row = 0; row < LANES; ++row) rows[row].*part = square[row];
        }
    }

    ColumnFft down_, along_;
    Rows twiddles_;
};
