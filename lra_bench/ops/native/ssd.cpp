// The chunked form of ssd.py, one example to a thread. N and the head width P are multiples of 32.
#include <algorithm>
#include <cmath>

#include "denormals.hpp"
#include "matrix.hpp"

namespace {

constexpr Size Q = 32;  // Steps in a chunk. A chunk of one head then stays in the first-level cache.

struct Inputs {
    const float *x, *log_decay, *B, *C, *initial;
    Size length, heads, P, N;
};

// Calls set(row, column) over a matrix whose width is whole vectors.
template <class Set>
inline void for_each_vector(Size rows, Size columns, Set set) {
    for (Size row = 0; row < rows; ++row)
        for (Size column = 0; column < columns; column += LANES) set(row, column);
}

void clear(View to, Size rows, Size columns) {
    for_each_vector(rows, columns, [=](Size i, Size j) { store(to[i] + j, Vector{}); });
}

void copy(View to, ConstView from, Size rows, Size columns) {
    for_each_vector(rows, columns, [=](Size i, Size j) { store(to[i] + j, load(from[i] + j)); });
}

void scale_rows(View to, ConstView from, const float* factors, Size columns) {
    for_each_vector(Q, columns, [=](Size i, Size j) { store(to[i] + j, factors[i] * load(from[i] + j)); });
}

// What `with_product` may do with a product: to = product, to = diag(factors) product, to = factor · base + product.
auto into(View to) {
    return [=](Size i, Size j, Vector sum) { store(to[i] + j, sum); };
}

auto scaled_into(View to, const float* factors) {
    return [=](Size i, Size j, Vector sum) { store(to[i] + j, factors[i] * sum); };
}

auto added_into(View to, ConstView base, float factor = 1) {
    return [=](Size i, Size j, Vector sum) { store(to[i] + j, factor * load(base[i] + j) + sum); };
}

// One chunk of one example, and within it one head. A short chunk is filled with steps that change nothing.
struct Chunk : Inputs {
    Size start = 0, steps = 0;  // Among the steps of all examples
    Matrix Bs{Q, N}, Cs{Q, N}, Bt{N, Q}, scores{Q, Q};     // B, C, Bᵀ and C Bᵀ
    Matrix xs{Q, P}, L{Q, Q}, weights{Q, Q}, scaled{Q, P};  // x, L, L ⊙ C Bᵀ, and scratch
    float decays[Q], from_start[Q], to_end[Q];              // Of each step, up to it, and after it

    explicit Chunk(const Inputs& inputs) : Inputs(inputs) {}

    template <class Float>
    Strided<Float> of_chunk(Float* all) const { return {all + start * N, N}; }
    template <class Float>
    Strided<Float> of_head(Float* all, Size head) const { return {all + (start * heads + head) * P, heads * P}; }

    void take(View to, ConstView from, Size columns) const {
        copy(to, from, steps, columns);
        clear(to.from(steps), Q - steps, columns);
    }

    void move_to(Size example, Size chunk) {
        start = example * length + chunk * Q, steps = std::min(Q, length - chunk * Q);
        take(Bs, of_chunk(B), N);
    }

    void find_scores() {
        take(Cs, of_chunk(C), N);
        transpose(Bt, Bs, Q, N);
        with_product(Cs, Bt, Q, N, Q, into(scores));
    }

    void choose_head(Size head) {
        take(xs, of_head(x, head), P);
        double so_far = 1, from_here = 1;
        for (Size i = 0; i < Q; ++i) {
            const double decay = i < steps ? std::exp(double(log_decay[(start + i) * heads + head])) : 1;
            decays[i] = decay, from_start[i] = so_far *= decay;
        }
        for (Size i = Q - 1; i >= 0; --i) to_end[i] = from_here, from_here *= decays[i];
    }

    // Row i of L is the row above it times step i's decay, with a one on the diagonal.
    void find_weights() {
        for (Size j = 0; j < Q; j += LANES) {
            Vector row{}, columns;
            for (int lane = 0; lane < LANES; ++lane) columns[lane] = j + lane;
            for (Size i = 0; i < Q; ++i) {
                row = columns == float(i) ? 1 : decays[i] * row;
                store(L[i] + j, row), store(weights[i] + j, row * load(scores[i] + j));
            }
        }
    }

    void advance(View leaving, ConstView entering) {
        scale_rows(scaled, xs, to_end, P);
        with_product<Left::TRANSPOSED>(Bs, scaled, N, Q, P, added_into(leaving, entering, from_start[Q - 1]));
    }
};

// The gradients of a chunk. Those of B, C and the scores are summed over its heads, the first two transposed.
struct ChunkGrads : Chunk {
    Matrix Ct{N, Q}, Bt_grad{N, Q}, Ct_grad{N, Q}, scores_grad{Q, Q};
    Matrix y_grad{Q, P}, xt{P, Q}, yt_grad{P, Q}, weights_grad{Q, Q}, rows{Q, N};

    using Chunk::Chunk;

    void begin() {
        find_scores();
        transpose(Ct, Cs, Q, N);
        clear(Bt_grad, N, Q), clear(Ct_grad, N, Q), clear(scores_grad, Q, Q);
    }

    // Each step meets a state in factorᵢ · keyᵢᵀ state valueᵢ. Add the keys' gradient, and give each step's term.
    void meet(float* terms, View keys_grad, ConstView keys, ConstView state, ConstView values, const float* factors) {
        std::fill_n(terms, Q, 0.0f);
        with_product(state, values, N, P, Q, [=](Size n, Size i, Vector sum) {
            const Vector grad = sum * load(factors + i);
            store(keys_grad[n] + i, load(keys_grad[n] + i) + grad);
            store(terms + i, load(terms + i) + grad * load(keys[n] + i));
        });
    }

    // `state_grad` comes in as that of the leaving state, and goes out as that of the entering one.
    void add_head(View x_grad, float* log_decay_grad, View state_grad, ConstView state) {
        find_weights();
        with_product(Bs, state_grad, Q, N, P, scaled_into(scaled, to_end));
        with_product<Left::TRANSPOSED>(weights, y_grad, steps, Q, P, added_into(x_grad, scaled));

        transpose(xt, xs, Q, P), transpose(yt_grad, y_grad, Q, P);
        with_product(y_grad, xt, Q, P, Q, into(weights_grad));
        float reads[Q], writes[Q];
        meet(reads, Ct_grad, Ct, state, yt_grad, from_start);
        meet(writes, Bt_grad, Bt, state_grad, xt, to_end);

        // A step's decay lies on every path from before it (the entering state or an input) to an output from it on.
        float from_state = from_start[Q - 1] * inner_product(state, state_grad), *from_input = writes;
        for (Size k = Q - 1; k >= 0; --k) {
            for (Size j = 0; j < Q; j += LANES) {
                const Vector grad = load(weights_grad[k] + j);
                store(scores_grad[k] + j, load(scores_grad[k] + j) + grad * load(L[k] + j));
                store(from_input + j, load(from_input + j) + grad * load(weights[k] + j));
            }
            float total = from_state += reads[k];
#pragma omp simd reduction(+ : total)
            for (Size j = 0; j < Q; ++j) total += j < k ? from_input[j] : 0;
            if (k < steps) log_decay_grad[k * heads] = total;
        }

        scale_rows(scaled, y_grad, from_start, P);
        with_product(Ct, scaled, N, Q, P, added_into(state_grad, state_grad, from_start[Q - 1]));
    }

    void finish(View B_grad, View C_grad) {
        transpose(rows, Bt_grad, N, Q);
        with_product<Left::TRANSPOSED>(scores_grad, Cs, steps, Q, N, added_into(B_grad, rows));
        transpose(rows, Ct_grad, N, Q);
        with_product(scores_grad, Bs, steps, Q, N, added_into(C_grad, rows));
    }

    float inner_product(ConstView left, ConstView right) const {
        Vector sums{};
        for_each_vector(N, P, [&](Size n, Size p) { sums += load(left[n] + p) * load(right[n] + p); });
        float total = 0;
        for (int lane = 0; lane < LANES; ++lane) total += sums[lane];
        return total;
    }
};

}  // namespace

extern "C" void ssd(float* y, float* final, const float* x, const float* log_decay, const float* B, const float* C,
                    const float* initial, Size batch, Size length, Size heads, Size P, Size N, Size threads) {
#pragma omp parallel num_threads(threads)
    {
        const WithoutDenormals flushing;
        Chunk chunk({x, log_decay, B, C, initial, length, heads, P, N});
        Matrix states(heads * N, P), ys(Q, P);
#pragma omp for schedule(dynamic)
        for (Size example = 0; example < batch; ++example) {
            copy(states, {initial + example * heads * N * P, P}, heads * N, P);
            for (Size index = 0; index * Q < length; ++index) {
                chunk.move_to(example, index);
                chunk.find_scores();
                for (Size head = 0; head < heads; ++head) {
                    const View state = states.from(head * N);
                    chunk.choose_head(head);
                    chunk.find_weights();
                    with_product(chunk.Cs, state, Q, N, P, scaled_into(ys, chunk.from_start));
                    with_product(chunk.weights, chunk.xs, chunk.steps, Q, P, added_into(chunk.of_head(y, head), ys));
                    chunk.advance(state, state);
                }
            }
            copy({final + example * heads * N * P, P}, states, heads * N, P);
        }
    }
}

extern "C" void ssd_backward(float* x_grad, float* log_decay_grad, float* B_grad, float* C_grad, float* initial_grad,
                             const float* y_grad, const float* final_grad, const float* x, const float* log_decay,
                             const float* B, const float* C, const float* initial, Size batch, Size length, Size heads,
                             Size P, Size N, Size threads) {
    const Size chunks = (length + Q - 1) / Q;
#pragma omp parallel num_threads(std::clamp<Size>(batch, 1, threads))
    {
        const WithoutDenormals flushing;
        ChunkGrads chunk({x, log_decay, B, C, initial, length, heads, P, N});
        Matrix states(chunks * heads * N, P), state_grads(heads * N, P);
        const auto entering = [&](Size index, Size head) { return states.from((index * heads + head) * N); };
#pragma omp for schedule(dynamic)
        for (Size example = 0; example < batch; ++example) {
            copy(states, {initial + example * heads * N * P, P}, heads * N, P);
            for (Size index = 0; index + 1 < chunks; ++index) {
                chunk.move_to(example, index);
                for (Size head = 0; head < heads; ++head) {
                    chunk.choose_head(head);
                    chunk.advance(entering(index + 1, head), entering(index, head));
                }
            }
            copy(state_grads, {final_grad + example * heads * N * P, P}, heads * N, P);
            for (Size index = chunks - 1; index >= 0; --index) {
                chunk.move_to(example, index);
                chunk.begin();
                for (Size head = 0; head < heads; ++head) {
                    chunk.choose_head(head);
                    chunk.take(chunk.y_grad, chunk.of_head(y_grad, head), P);
                    chunk.add_head(chunk.of_head(x_grad, head), log_decay_grad + chunk.start * heads + head,
                                   state_grads.from(head * N), entering(index, head));
                }
                chunk.finish(chunk.of_chunk(B_grad), chunk.of_chunk(C_grad));
            }
            copy({initial_grad + example * heads * N * P, P}, state_grads, heads * N, P);
        }
    }
}
