// The linear layer of linear.py, a tile of positions at a time. Both widths are multiples of 32.
#include <omp.h>

#include <algorithm>

#include "denormals.hpp"
#include "matrix.hpp"

namespace {

constexpr Size TILE = 128;

void copy(View to, ConstView from, Size rows, Size columns) {
    for (Size row = 0; row < rows; ++row) std::copy_n(from[row], columns, to[row]);
}

// A tile of a (positions, width) tensor, which lies in memory either so or by channel.
struct Tile {
    Size positions, width, by_channel;
    Matrix rows{TILE, width}, channels{by_channel ? width : 0, TILE};

    ConstView read(const float* tensor, Size first, Size count) {
        if (!by_channel) copy(rows, {tensor + first * width, width}, count, width);
        if (by_channel) copy(channels, {tensor + first, positions}, width, count), transpose(rows, channels, width, count);
        return rows;
    }

    void write(float* tensor, Size first, Size count) {
        if (!by_channel) copy({tensor + first * width, width}, rows, count, width);
        if (by_channel) transpose(channels, rows, count, width), copy({tensor + first, positions}, channels, width, count);
    }
};

}  // namespace

extern "C" void linear(float* output, const float* input, const float* weight, const float* bias, Size positions, Size inputs,
                       Size outputs, Size input_by_channel, Size output_by_channel, Size threads) {
    Matrix transposed_weight(inputs, outputs);
    transpose(transposed_weight, {weight, inputs}, outputs, inputs);
#pragma omp parallel num_threads(threads)
    {
        const WithoutDenormals flushing;
        Tile x{positions, inputs, input_by_channel}, y{positions, outputs, output_by_channel};
#pragma omp for schedule(static)
        for (Size first = 0; first < positions; first += TILE) {
            const Size count = std::min(TILE, positions - first);
            with_product(x.read(input, first, count), transposed_weight, count, inputs, outputs,
                         [to = View(y.rows), bias](Size i, Size j, Vector sum) { store(to[i] + j, bias ? sum + load(bias + j) : sum); });
            y.write(output, first, count);
        }
    }
}

// `weight_grads` (threads, outputs, inputs) and `bias_grads` (threads, outputs) start as zeros.
extern "C" void linear_backward(float* input_grad, float* weight_grads, float* bias_grads, const float* output_grad,
                                const float* input, const float* weight, Size positions, Size inputs, Size outputs,
                                Size input_by_channel, Size output_by_channel, Size threads) {
    Matrix padded_weight(outputs, inputs);
    copy(padded_weight, {weight, inputs}, outputs, inputs);
#pragma omp parallel num_threads(threads)
    {
        const WithoutDenormals flushing;
        Tile x{positions, inputs, input_by_channel}, y{positions, outputs, output_by_channel};
        const View weight_grad{weight_grads + omp_get_thread_num() * outputs * inputs, inputs};
        float* bias_grad = bias_grads + omp_get_thread_num() * outputs;
#pragma omp for schedule(static)
        for (Size first = 0; first < positions; first += TILE) {
            const Size count = std::min(TILE, positions - first);
            const ConstView grad = y.read(output_grad, first, count);
            add_product<Left::TRANSPOSED>(weight_grad, grad, x.read(input, first, count), outputs, count, inputs);
            for (Size j = 0; j < outputs; j += LANES) {
                Vector sum{};
                for (Size i = 0; i < count; ++i) sum += load(grad[i] + j);
                store(bias_grad + j, load(bias_grad + j) + sum);
            }
            with_product(grad, padded_weight, count, outputs, inputs,
                         [to = View(x.rows)](Size i, Size j, Vector sum) { store(to[i] + j, sum); });
            x.write(input_grad, first, count);
        }
    }
}
