// The operation of batch_norm.py on one rank. A channel is read from memory once, and from cache after that.
#include <algorithm>
#include <cmath>

#include "vector.hpp"

namespace {

constexpr double EPSILON = 1e-5;

// Σ term(at). Short runs are added in float and their sums in double, which is fast and loses nothing.
template <class Term>
double sum(Size count, Term term) {
    double total = 0;
    for (Size first = 0; first < count; first += 1024) {
        const Size end = std::min(count, first + 1024);
        float run = 0;
#pragma omp simd reduction(+ : run)
        for (Size at = first; at < end; ++at) run += term(at);
        total += run;
    }
    return total;
}

// Calls `work(channel, count, is_real)`, compiled once with a mask and once without.
template <class Work>
void for_each_channel(const float* mask, Size channels, Size positions, Size threads, Work work) {
    const auto masked = [mask](Size at) { return mask[at]; };
    const double count = std::max(1.0, mask ? sum(positions, masked) : positions);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (Size channel = 0; channel < channels; ++channel)
        mask ? work(channel, count, masked) : work(channel, count, [](Size) { return 1.0f; });
}

}  // namespace

extern "C" void batch_norm(float* output, float* means, float* variances, const float* values, const float* weight,
                           const float* bias, const float* mask, Size channels, Size positions, Size threads) {
    for_each_channel(mask, channels, positions, threads, [=](Size channel, double count, auto is_real) {
        const float* row = values + channel * positions;
        const float mean = sum(positions, [=](Size at) { return row[at] * is_real(at); }) / count;
        const double variance = sum(positions, [=](Size at) { return (row[at] - mean) * (row[at] - mean) * is_real(at); }) / count;
        const float scale = weight[channel] / std::sqrt(variance + EPSILON), shift = bias[channel];
        float* target = output + channel * positions;
#pragma omp simd
        for (Size at = 0; at < positions; ++at) target[at] = ((row[at] - mean) * scale + shift) * is_real(at);
        means[channel] = mean, variances[channel] = variance;
    });
}

extern "C" void batch_norm_backward(float* values_grad, float* weight_grad, float* bias_grad, const float* output_grad,
                                    const float* values, const float* weight, const float* mask, const float* means,
                                    const float* variances, Size channels, Size positions, Size threads) {
    for_each_channel(mask, channels, positions, threads, [=](Size channel, double count, auto is_real) {
        const float *row = values + channel * positions, *grad = output_grad + channel * positions, mean = means[channel];
        const double inverse_deviation = 1 / std::sqrt(variances[channel] + EPSILON);
        weight_grad[channel] = sum(positions, [=](Size at) { return grad[at] * (row[at] - mean) * is_real(at); }) * inverse_deviation;
        bias_grad[channel] = sum(positions, [=](Size at) { return grad[at] * is_real(at); });
        const float scale = weight[channel] * inverse_deviation, mean_grad = bias_grad[channel] / count;
        const float slope = weight_grad[channel] * inverse_deviation / count;
        float* target = values_grad + channel * positions;
#pragma omp simd
        for (Size at = 0; at < positions; ++at) target[at] = (grad[at] - mean_grad - slope * (row[at] - mean)) * scale * is_real(at);
    });
}
