// The scans of linear_scan.py and gated_scan.py. They go one step at a time, with the modes or channels side by side.
#include <algorithm>
#include <vector>

#include "denormals.hpp"
#include "vector.hpp"

namespace {

// The times of a sequence, in the order of one direction.
struct Order {
    Size length;
    bool is_reversed;
    Size operator[](Size count) const { return is_reversed ? length - 1 - count : count; }
};

// Calls work(example, first, count) for runs of columns. They are whole rows unless threads would be left idle.
template <class Work>
void for_each_strip(Size batch, Size columns, Size threads, Work work) {
    const auto divided_up = [](Size size, Size parts) { return (size + parts - 1) / std::max<Size>(parts, 1); };
    const Size width = divided_up(divided_up(columns, divided_up(threads, batch)), LANES) * LANES;
#pragma omp parallel num_threads(threads)
    {
        const WithoutDenormals flushing;
#pragma omp for collapse(2) schedule(dynamic)
        for (Size example = 0; example < batch; ++example)
            for (Size first = 0; first < columns; first += width) work(example, first, std::min(width, columns - first));
    }
}

}  // namespace

// Memory sets the pace, so the running state is a double at no cost. `entries` is M, laid out as (2, 2, modes).
extern "C" void linear_scan(float* states, const float* drive, const double* entries, Size batch, Size length,
                            Size directions, Size modes, Size threads) {
    for_each_strip(batch, modes, threads, [=](Size example, Size first, Size count) {
        const double *m00 = entries + first, *m01 = m00 + modes, *m10 = m01 + modes, *m11 = m10 + modes;
        for (Size direction = 0; direction < directions; ++direction) {
            const Order order{length, direction == 1};
            std::vector<double> x0(count), x1(count);
            for (Size step = 0; step < length; ++step) {
                const Size row = example * length + order[step];
                const float* b = drive + row * 2 * modes + first;
                float* x = states + (row * directions + direction) * 2 * modes + first;
#pragma omp simd
                for (Size p = 0; p < count; ++p) {
                    const double old0 = x0[p], old1 = x1[p];
                    x[p] = x0[p] = m00[p] * old0 + m01[p] * old1 + b[p];
                    x[modes + p] = x1[p] = m10[p] * old0 + m11[p] * old1 + b[modes + p];
                }
            }
        }
    });
}

// The adjoint g runs the other way, under Mᵀ. It is b's gradient, and M's is the sum of gₖ₊₁ xₖᵀ, for each example.
extern "C" void linear_scan_backward(float* drive_grad, double* entries_grad, const float* grad, const float* states,
                                     const double* entries, Size batch, Size length, Size directions, Size modes,
                                     Size threads) {
    for_each_strip(batch, modes, threads, [=](Size example, Size first, Size count) {
        const double *m00 = entries + first, *m01 = m00 + modes, *m10 = m01 + modes, *m11 = m10 + modes;
        double *d00 = entries_grad + example * 4 * modes + first, *d01 = d00 + modes, *d10 = d01 + modes, *d11 = d10 + modes;
        for (Size direction = 0; direction < directions; ++direction) {
            const Order order{length, direction == 0};
            std::vector<double> g0(count), g1(count);
            for (Size step = 0; step < length; ++step) {
                const Size row = example * length + order[step], at = (row * directions + direction) * 2 * modes + first;
                const float *x = states + at, *x_grad = grad + at;
                float* b_grad = drive_grad + row * 2 * modes + first;
                if (direction == 0) std::fill_n(b_grad, count, 0.0f), std::fill_n(b_grad + modes, count, 0.0f);
#pragma omp simd
                for (Size p = 0; p < count; ++p) {
                    const double next0 = g0[p], next1 = g1[p], x0 = x[p], x1 = x[modes + p];
                    d00[p] += next0 * x0, d01[p] += next0 * x1, d10[p] += next1 * x0, d11[p] += next1 * x1;
                    b_grad[p] += float(g0[p] = m00[p] * next0 + m10[p] * next1 + x_grad[p]);
                    b_grad[modes + p] += float(g1[p] = m01[p] * next0 + m11[p] * next1 + x_grad[modes + p]);
                }
            }
        }
    });
}

extern "C" void gated_scan(float* states, const float* drive, const float* decay, Size batch, Size length,
                           Size channels, Size reverse, Size threads) {
    for_each_strip(batch, channels, threads, [=](Size example, Size first, Size count) {
        const Order order{length, reverse == 1};
        std::vector<double> h(count);
        for (Size step = 0; step < length; ++step) {
            const Size at = (example * length + order[step]) * channels + first;
#pragma omp simd
            for (Size c = 0; c < count; ++c) states[at + c] = h[c] = decay[at + c] * h[c] + drive[at + c];
        }
    });
}

extern "C" void gated_scan_backward(float* drive_grad, float* decay_grad, const float* grad, const float* states,
                                    const float* decay, Size batch, Size length, Size channels, Size reverse,
                                    Size threads) {
    for_each_strip(batch, channels, threads, [=](Size example, Size first, Size count) {
        const Order order{length, reverse == 1};
        const auto place = [=](Size step) { return (example * length + order[step]) * channels + first; };
        const std::vector<float> zeros(count);
        std::vector<double> from_later(count);
        for (Size step = length - 1; step >= 0; --step) {
            const Size at = place(step);
            const float* before = step ? states + place(step - 1) : zeros.data();
#pragma omp simd
            for (Size c = 0; c < count; ++c) {
                const double g = grad[at + c] + from_later[c];
                drive_grad[at + c] = g, decay_grad[at + c] = g * before[c], from_later[c] = g * decay[at + c];
            }
        }
    });
}
