// The convolution of fft_conv.py, one channel at a time so that all of its work stays in cache.
// The kernel is real, so two sequences share a transform, as its real and imaginary parts. They then share
// its rounding error too, so a sequence that is far louder than its neighbour takes a transform alone.
#include <algorithm>
#include <cmath>
#include <map>

#include "fft.hpp"

namespace {

Size fast_length(Size least) {
    Size power = LANES * LANES;
    while (power < least) power *= 2;
    const Size three_quarters = power / 4 * 3;
    return three_quarters >= least && three_quarters % (LANES * LANES) == 0 ? three_quarters : power;
}

const Fft& plan(Size size) {
    thread_local std::map<Size, Fft> plans;
    return plans.try_emplace(size, size).first->second;
}

void fill(Rows& rows, Vector Row::*part, const float* values, Size count) {
    Size row = 0;
    for (; row < count / LANES; ++row) rows[row].*part = load(values + row * LANES);
    for (Size padding = row; padding < Size(rows.size()); ++padding) rows[padding].*part = Vector{};
    for (Size lane = 0; lane < count % LANES; ++lane) (rows[row].*part)[lane] = values[row * LANES + lane];
}

void drain(const Rows& rows, Vector Row::*part, float* values, Size count) {
    Size row = 0;
    for (; row < count / LANES; ++row) store(values + row * LANES, rows[row].*part);
    for (Size lane = 0; lane < count % LANES; ++lane) values[row * LANES + lane] = (rows[row].*part)[lane];
}

// Up to this ratio of energy two sequences share a transform, which costs the quieter 6 of its 24 bits.
constexpr float ENERGY_RATIO = 0x1p12f;

float energy(const float* values, Size count) {
    float total = 0;
#pragma omp simd reduction(+ : total) simdlen(64)
    for (Size index = 0; index < count; ++index) total += values[index] * values[index];
    return total;
}

struct Convolution {
    Size channels, batch, length, directions, taps;
    Size size = fast_length(length + taps);
    const Fft& fft = plan(size);

    // Whether sequence `first` of a channel has a next one, and the two are finite and alike in size.
    bool can_pair(const float* signal, Size channel, Size first) const {
        if (first + 1 == batch) return false;
        const float* sequence = signal + (channel * batch + first) * length;
        const float one = energy(sequence, length), other = energy(sequence + length, length);
        return std::isfinite(one + other) && one <= ENERGY_RATIO * other && other <= ENERGY_RATIO * one;
    }

    // Sequence `first` of a channel, and the next if `is_pair`, to their joint spectrum.
    void transform(Rows& spectrum, const float* signal, Size channel, Size first, bool is_pair) const {
        const float* sequence = signal + (channel * batch + first) * length;
        fill(spectrum, &Row::re, sequence, length);
        fill(spectrum, &Row::im, sequence + length, is_pair ? length : 0);
        fft.forward(spectrum);
    }

    void restore(Rows& spectrum, float* signal, Size channel, Size first, bool is_pair) const {
        float* sequence = signal + (channel * batch + first) * length;
        fft.inverse(spectrum);
        drain(spectrum, &Row::re, sequence, length);
        drain(spectrum, &Row::im, sequence + length, is_pair ? length : 0);
    }

    // The spectrum of a channel's circular kernel, with the inverse transform's 1/size folded in.
    void respond(Rows& response, std::vector<float>& circular, const float* kernel, const float* skip, Size channel) const {
        std::fill(std::copy_n(kernel + channel * taps, taps, circular.begin()), circular.end(), 0.0f);
        if (directions == 2) std::copy_n(kernel + (channels + channel) * taps, taps, circular.rbegin());
        circular[0] += skip[channel];
        fill(response, &Row::re, circular.data(), size);
        fill(response, &Row::im, nullptr, 0);
        fft.forward(response);
        for (Row& row : response) row = row * (1.0f / size);
    }
};

}  // namespace

extern "C" void convolve(float* output, const float* signal, const float* kernel, const float* skip, Size channels,
                         Size batch, Size length, Size directions, Size taps, Size threads) {
    const Convolution convolution{channels, batch, length, directions, taps};
    const Size rows = convolution.size / LANES;
#pragma omp parallel num_threads(threads)
    {
        Rows response(rows), spectrum(rows);
        std::vector<float> circular(convolution.size);
#pragma omp for schedule(dynamic)
        for (Size channel = 0; channel < channels; ++channel) {
            convolution.respond(response, circular, kernel, skip, channel);
            for (Size first = 0; first < batch;) {
                const bool is_pair = convolution.can_pair(signal, channel, first);
                convolution.transform(spectrum, signal, channel, first, is_pair);
                for (Size row = 0; row < rows; ++row) spectrum[row] = spectrum[row] * response[row];
                convolution.restore(spectrum, output, channel, first, is_pair);
                first += is_pair ? 2 : 1;
            }
        }
    }
}

extern "C" void convolve_backward(float* signal_grad, float* kernel_grad, const float* output_grad, const float* signal,
                                  const float* kernel, const float* skip, Size channels, Size batch, Size length,
                                  Size directions, Size taps, Size threads) {
    const Convolution convolution{channels, batch, length, directions, taps};
    const Size rows = convolution.size / LANES;
#pragma omp parallel num_threads(threads)
    {
        Rows response(rows), spectrum(rows), grad(rows), correlation(rows);
        std::vector<float> circular(convolution.size);
#pragma omp for schedule(dynamic)
        for (Size channel = 0; channel < channels; ++channel) {
            convolution.respond(response, circular, kernel, skip, channel);
            std::fill(correlation.begin(), correlation.end(), Row{});
            for (Size first = 0; first < batch;) {
                const bool is_pair = convolution.can_pair(signal, channel, first);
                convolution.transform(spectrum, signal, channel, first, is_pair);
                convolution.transform(grad, output_grad, channel, first, is_pair);
                for (Size row = 0; row < rows; ++row) {
                    correlation[row] = correlation[row] + grad[row] * spectrum[row].conj();
                    grad[row] = grad[row] * response[row].conj();
                }
                convolution.restore(grad, signal_grad, channel, first, is_pair);
                first += is_pair ? 2 : 1;
            }
            // The real part pairs each sequence with its own gradient; the imaginary part crosses them.
            for (Row& row : correlation) row = row * (1.0f / convolution.size);
            convolution.fft.inverse(correlation);
            drain(correlation, &Row::re, circular.data(), convolution.size);
            std::copy_n(circular.begin(), taps, kernel_grad + channel * taps);
            if (directions == 2) std::copy_n(circular.rbegin(), taps, kernel_grad + (channels + channel) * taps);
        }
    }
}
