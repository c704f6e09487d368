"""The chunked form's Triton kernels: its parts that are sequential, and so no single matrix product.

Each program keeps its matrices in registers from the first step to the last. A state of size N is padded with zeros
to BLOCK_N, a power of two. As everywhere in `ops`, a matrix Ā is given as its increment Ā − I.
"""

import triton
import triton.language as tl


@triton.jit
def _product(left: tl.tensor, right: tl.tensor, total: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """total + left @ right, where PRECISION is "bf16" or one of Triton's ways to multiply float32."""
    if PRECISION == "bf16":
        total = tl.dot(left.to(tl.bfloat16), right.to(tl.bfloat16), total)
    else:
        total = tl.dot(left.to(tl.float32), right.to(tl.float32), total, input_precision=PRECISION)
    return total


@triton.jit(do_not_specialize=["batch"])
def carry(
    extended: tl.tensor,  # Out: (channels, batch, chunks, Q + DIRECTIONS · N)
    signal: tl.tensor,  # (channels, batch, length)
    table: tl.tensor,  # (channels, Q + DIRECTIONS · N, Q + DIRECTIONS · N)
    jumps: tl.tensor,  # (channels, N, N)
    batch: tl.tensor,
    length: tl.tensor,
    Q: tl.constexpr,
    N: tl.constexpr,
    DIRECTIONS: tl.constexpr,
    IS_ADJOINT: tl.constexpr,
    PRECISION: tl.constexpr,
    EXACT: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_BATCH: tl.constexpr,
) -> None:
    """Walk one channel's chunks in one direction, and write each chunk beside the state that enters it."""
    channel, direction = tl.program_id(0).to(tl.int64), tl.program_id(1)
    WIDTH: tl.constexpr = Q + DIRECTIONS * N
    ROW_STRIDE: tl.constexpr = 1 if IS_ADJOINT else WIDTH
    COLUMN_STRIDE: tl.constexpr = WIDTH if IS_ADJOINT else 1
    steps, modes = tl.arange(0, Q), tl.arange(0, BLOCK_N)
    places, is_mode = Q + direction * N + modes, modes < N
    # Everything is held transposed, with a column for each sequence: tensor cores want the long side first.
    columns = table + channel * WIDTH * WIDTH + places[:, None] * COLUMN_STRIDE
    write = tl.load(columns + steps[None, :] * ROW_STRIDE, is_mode[:, None], 0.0)
    entries = modes[:, None] + modes[None, :] * N if IS_ADJOINT else modes[:, None] * N + modes[None, :]
    jump = tl.load(jumps + channel * N * N + entries, is_mode[:, None] & is_mode[None, :], 0.0)

    chunks = tl.cdiv(length, Q)
    goes_back = (direction == 1) != IS_ADJOINT
    signal += channel * batch * length
    extended += channel * batch * chunks * WIDTH
    for first_row in range(0, batch, BLOCK_BATCH):
        rows = (first_row + tl.arange(0, BLOCK_BATCH))[None, :]
        state = tl.zeros((BLOCK_N, BLOCK_BATCH), tl.float32)
        for count in range(chunks):
            chunk = tl.where(goes_back, chunks - 1 - count, count)
            times = chunk * Q + steps[:, None]
            inputs = tl.load(signal + rows * length + times, (rows < batch) & (times < length), 0.0)
            target = extended + (rows * chunks + chunk) * WIDTH
            tl.store(target + steps[:, None], inputs, (rows < batch) & (direction == 0))
            tl.store(target + places[:, None], state, (rows < batch) & is_mode[:, None])
            # An error in the jump compounds from chunk to chunk, so it never takes a lower precision.
            state += _product(write, inputs, tl.dot(jump, state, input_precision=EXACT), PRECISION)


@triton.jit(do_not_specialize=["steps"])
def orbit(
    rows: tl.tensor,  # Out: (channels, vectors, steps, N)
    increment: tl.tensor,  # (channels, N, N)
    drive: tl.tensor,  # The first row, (channels, vectors, N). The adjoint has one for each of `rows`.
    steps: tl.tensor,
    N: tl.constexpr,
    IS_ADJOINT: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """v, v Ā, v Ā², … for one vector. The adjoint goes from the last row to the first, through Āᵀ."""
    channel, modes = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_N)
    vector, is_mode = channel * tl.num_programs(1) + tl.program_id(1), modes < N
    places = modes[:, None] * N + modes[None, :] if IS_ADJOINT else modes[:, None] + modes[None, :] * N
    matrix = tl.load(increment + channel * N * N + places, is_mode[:, None] & is_mode[None, :], 0.0)
    state = tl.zeros((BLOCK_N,), tl.float32) if IS_ADJOINT else tl.load(drive + vector * N + modes, is_mode, 0.0)
    for count in range(steps):
        row = (vector * steps + (steps - 1 - count if IS_ADJOINT else count)) * N + modes
        if IS_ADJOINT:
            state += tl.load(drive + row, is_mode, 0.0)
        tl.store(rows + row, state, is_mode)
        state += tl.sum(matrix * state[None, :], 1)


@triton.jit
def _matrix_places(N: tl.constexpr, BLOCK_N: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    modes = tl.arange(0, BLOCK_N)
    return modes[:, None] * N + modes[None, :], (modes[:, None] < N) & (modes[None, :] < N)


@triton.jit(do_not_specialize=["count"])
def square(
    result: tl.tensor,  # Out: (channels, N, N)
    powers: tl.tensor,  # Out: (channels, count, N, N), each matrix that was squared
    increment: tl.tensor,  # (channels, N, N)
    count: tl.tensor,
    N: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """Square one channel's Ā `count` times: (I + P)² = I + 2P + P²."""
    channel = tl.program_id(0).to(tl.int64)
    places, is_inside = _matrix_places(N, BLOCK_N)
    power = tl.load(increment + channel * N * N + places, is_inside, 0.0)
    for index in range(count):
        tl.store(powers + (channel * count + index) * N * N + places, power, is_inside)
        power = 2 * power + tl.dot(power, power, input_precision="ieee")
    tl.store(result + channel * N * N + places, power, is_inside)


@triton.jit
def _times_stored(
    left: tl.tensor,
    right: tl.tensor,
    ROW_STRIDE: tl.constexpr,
    COLUMN_STRIDE: tl.constexpr,
    N: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> tl.tensor:
    """left @ the matrix at `right`, its even rows and then its odd ones: all at once would not fit in registers."""
    even, odd = tl.split(tl.reshape(left, (BLOCK_N, BLOCK_N // 2, 2)))
    columns, total = tl.arange(0, BLOCK_N)[None, :], tl.zeros((BLOCK_N, BLOCK_N), tl.float32)
    for parity in range(2):
        rows = 2 * tl.arange(0, BLOCK_N // 2)[:, None] + parity
        half = tl.load(right + rows * ROW_STRIDE + columns * COLUMN_STRIDE, (rows < N) & (columns < N), 0.0)
        total = tl.dot(tl.where(parity == 0, even, odd), half, total, input_precision="ieee")
    return total


@triton.jit(do_not_specialize=["count"])
def square_backward(
    increment_grad: tl.tensor,  # Out: (channels, N, N)
    result_grad: tl.tensor,  # (channels, N, N)
    powers: tl.tensor,  # (channels, count, N, N)
    count: tl.tensor,
    N: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """Take a gradient G back through each squaring: 2G + G Pᵀ + Pᵀ G."""
    channel = tl.program_id(0).to(tl.int64)
    places, is_inside = _matrix_places(N, BLOCK_N)
    grad = tl.load(result_grad + channel * N * N + places, is_inside, 0.0)
    for index in range(count):
        power = powers + ((channel + 1) * count - 1 - index) * N * N
        grad_times_transpose = _times_stored(grad, power, 1, N, N, BLOCK_N)
        grad = 2 * grad + grad_times_transpose + tl.trans(_times_stored(tl.trans(grad), power, N, 1, N, BLOCK_N))
    tl.store(increment_grad + channel * N * N + places, grad, is_inside)
