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

void scale(View to, ConstView from, float factor, Size rows, Size columns) {
    for_each_vector(rows, columns, [=](Size i, Size j) { store(to[i] + j, factor * load(from[i] + j)); });
}

void copy(View to, ConstView from, Size rows, Size columns) { scale(to, from, 1, rows, columns); }

void scale_rows(View to, ConstView from, const float* factors, Size columns) {
    for_each_vector(Q, columns, [=](Size i, Size j) { store(to[i] + j, factors[i] * load(from[i] + j)); });
}

// to = left @ right
template <Left LEFT = Left::PLAIN>
void product(View to, ConstView left, ConstView right, Size rows, Size depth, Size columns) {
    clear(to, rows, columns);
    add_product<LEFT>(to, left, right, rows, depth, columns);
}

// One chunk of one example, and within it one head. A short chunk is filled with steps that change nothing.
struct Chunk : Inputs {
    Size start = 0, steps = 0;  // Among the steps of all examples
    Matrix Bs{Q, N}, Cs{Q, N}, Bt{N, Q}, scores{Q, Q};     // B, C, Bᵀ and C Bᵀ
    Matrix xs{Q, P}, L{Q, Q}, weights{Q, Q}, scaled{Q, P};  // x, L, L ⊙ C Bᵀ, and scratch
    float from_start[Q];                                    // The decay from the entering state to each step
    const float* to_end = L[Q - 1];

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
        product(scores, Cs, Bt, Q, N, Q);
    }

    void choose_head(Size head) {
        take(xs, of_head(x, head), P);
        double so_far = 1;
        clear(L, 1, Q);
        for (Size i = 0; i < Q; ++i) {
            const double decay = i < steps ? std::exp(double(log_decay[(start + i) * heads + head])) : 1;
            from_start[i] = so_far *= decay;
            if (i) scale(L.from(i), L.from(i - 1), decay, 1, Q);
            L[i][i] = 1;
        }
    }

    void find_weights() {
        for_each_vector(Q, Q, [&](Size i, Size j) { store(weights[i] + j, load(L[i] + j) * load(scores[i] + j)); });
    }

    void advance(View leaving, ConstView entering) {
        scale(leaving, entering, from_start[Q - 1], N, P);
        scale_rows(scaled, xs, to_end, P);
        add_product<Left::TRANSPOSED>(leaving, Bs, scaled, N, Q, P);
    }
};

// The gradients of a chunk. Those of B, C and the scores are summed over its heads, the first two transposed.
struct ChunkGrads : Chunk {
    Matrix Ct{N, Q}, Bt_grad{N, Q}, Ct_grad{N, Q}, scores_grad{Q, Q};
    Matrix y_grad{Q, P}, xt{P, Q}, yt_grad{P, Q}, weights_grad{Q, Q}, through_state{N, Q}, rows{Q, N};

    using Chunk::Chunk;

    void begin() {
        find_scores();
        transpose(Ct, Cs, Q, N);
        clear(Bt_grad, N, Q), clear(Ct_grad, N, Q), clear(scores_grad, Q, Q);
    }

    // Each step meets a state in decayᵢ · keyᵢᵀ state valueᵢ. Add the keys' gradient, and give each step's term.
    void meet(float* terms, View keys_grad, ConstView keys, ConstView state, ConstView values, const float* decays) {
        product(through_state, state, values, N, P, Q);
        std::fill_n(terms, Q, 0.0f);
        for_each_vector(N, Q, [&](Size n, Size i) {
            const Vector grad = load(through_state[n] + i) * load(decays + i);
            store(keys_grad[n] + i, load(keys_grad[n] + i) + grad);
            store(terms + i, load(terms + i) + grad * load(keys[n] + i));
        });
    }

    // `state_grad` comes in as that of the leaving state, and goes out as that of the entering one.
    void add_head(View x_grad, float* log_decay_grad, View state_grad, ConstView state) {
        find_weights();
        product(scaled, Bs, state_grad, Q, N, P);
        scale_rows(scaled, scaled, to_end, P);
        add_product<Left::TRANSPOSED>(scaled, weights, y_grad, Q, Q, P);
        copy(x_grad, scaled, steps, P);

        transpose(xt, xs, Q, P), transpose(yt_grad, y_grad, Q, P);
        product(weights_grad, y_grad, xt, Q, P, Q);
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
            for (Size j = 0; j < k; ++j) total += from_input[j];
            if (k < steps) log_decay_grad[k * heads] = total;
        }

        scale(state_grad, state_grad, from_start[Q - 1], N, P);
        scale_rows(scaled, y_grad, from_start, P);
        add_product(state_grad, Ct, scaled, N, Q, P);
    }

    void finish(View B_grad, View C_grad) {
        transpose(rows, Bt_grad, N, Q);
        add_product<Left::TRANSPOSED>(rows, scores_grad, Cs, Q, Q, N);
        copy(B_grad, rows, steps, N);
        transpose(rows, Ct_grad, N, Q);
        add_product(rows, scores_grad, Bs, Q, Q, N);
        copy(C_grad, rows, steps, N);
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
                    product(ys, chunk.Cs, state, Q, N, P);
                    scale_rows(ys, ys, chunk.from_start, P);
                    add_product(ys, chunk.weights, chunk.xs, Q, Q, P);
                    copy(chunk.of_head(y, head), ys, chunk.steps, P);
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
