"""The scans in Triton. A program takes some columns of one sequence from end to end, a tile of steps at a time.

Within a tile the scan is parallel: a run of steps is an affine map x ↦ M x + b, and two runs compose into one.
The backward pass is the same walk in the other direction, from the states' gradient to the drive's.
"""

import triton
import triton.language as tl


@triton.jit
def _last_row(tile: tl.tensor, STEPS: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(tl.arange(0, STEPS)[:, None] == STEPS - 1, tile, 0.0), 0)[None, :]


@triton.jit
def _compose_scalars(a: tl.tensor, b: tl.tensor, later_a: tl.tensor, later_b: tl.tensor) -> tuple[tl.tensor, ...]:
    return later_a * a, later_a * b + later_b


@triton.jit(do_not_specialize=["length"])
def gated_scan(
    result: tl.tensor,  # Out: the states, or the drive's gradient. All are (batch, length, channels).
    decay_grad: tl.tensor,  # Out, in the adjoint
    drive: tl.tensor,  # In the adjoint, the states' gradient
    decay: tl.tensor,
    states: tl.tensor,  # Read in the adjoint
    length: tl.tensor,
    channels: tl.tensor,
    GOES_BACK: tl.constexpr,
    IS_ADJOINT: tl.constexpr,
    STEPS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    example, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    onward = -channels if GOES_BACK else channels
    carried = tl.zeros((1, COLUMNS), tl.float32)
    for first in range(0, length, STEPS):
        counts = first + tl.arange(0, STEPS)[:, None]
        places = (example * length + (length - 1 - counts if GOES_BACK else counts)) * channels + columns
        is_inside = (counts < length) & (columns < channels)
        if IS_ADJOINT:  # A gradient comes back through the decay of the step that it leaves.
            a = tl.load(decay + places - onward, is_inside & (counts > 0), 0.0)
        else:
            a = tl.load(decay + places, is_inside, 0.0)
        a, b = tl.associative_scan((a, tl.load(drive + places, is_inside, 0.0)), 0, _compose_scalars)
        h = a * carried + b
        tl.store(result + places, h, is_inside)
        carried = _last_row(h, STEPS)
        if IS_ADJOINT:
            before = tl.load(states + places + onward, is_inside & (counts < length - 1), 0.0)
            tl.store(decay_grad + places, h * before, is_inside)


@triton.jit
def _compose_matrices(
    m00: tl.tensor, m01: tl.tensor, m10: tl.tensor, m11: tl.tensor, b0: tl.tensor, b1: tl.tensor,
    n00: tl.tensor, n01: tl.tensor, n10: tl.tensor, n11: tl.tensor, c0: tl.tensor, c1: tl.tensor,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """x ↦ M x + b, and then x ↦ N x + c."""
    top_left, top_right = n00 * m00 + n01 * m10, n00 * m01 + n01 * m11
    bottom_left, bottom_right = n10 * m00 + n11 * m10, n10 * m01 + n11 * m11
    return top_left, top_right, bottom_left, bottom_right, n00 * b0 + n01 * b1 + c0, n10 * b0 + n11 * b1 + c1


@triton.jit(do_not_specialize=["length"])
def linear_scan(
    result: tl.tensor,  # Out: the states, or each direction's gradient of the drive. (batch, length, DIRECTIONS, 2, P)
    entries_grad: tl.tensor,  # Out, in the adjoint: (batch, DIRECTIONS, 2, 2, P)
    drive: tl.tensor,  # (batch, length, 2, P). In the adjoint, the states' gradient.
    entries: tl.tensor,  # M, or Mᵀ in the adjoint: (2, 2, P) in float64, which the whole walk keeps
    states: tl.tensor,  # Read in the adjoint
    length: tl.tensor,
    P: tl.tensor,
    DIRECTIONS: tl.constexpr,
    IS_ADJOINT: tl.constexpr,
    STEPS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    example, direction = tl.program_id(0).to(tl.int64), tl.program_id(2)
    modes = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    is_mode, goes_back = modes < P, (direction == 1) != IS_ADJOINT
    onward = tl.where(goes_back, -1, 1) * DIRECTIONS * 2 * P
    tile, row = tl.zeros((STEPS, COLUMNS), tl.float64), tl.zeros((1, COLUMNS), tl.float64)
    m00, m01 = tl.load(entries + modes, is_mode, 0.0), tl.load(entries + P + modes, is_mode, 0.0)
    m10, m11 = tl.load(entries + 2 * P + modes, is_mode, 0.0), tl.load(entries + 3 * P + modes, is_mode, 0.0)
    carried0, carried1, d00, d01, d10, d11 = row, row, tile, tile, tile, tile
    for first in range(0, length, STEPS):
        counts = first + tl.arange(0, STEPS)[:, None]
        rows = example * length + tl.where(goes_back, length - 1 - counts, counts)
        places, is_inside = (rows * DIRECTIONS + direction) * 2 * P + modes, (counts < length) & is_mode
        source = drive + (places if IS_ADJOINT else rows * 2 * P + modes)
        b0 = tl.load(source, is_inside, 0.0) + tl.where(counts == first, m00 * carried0 + m01 * carried1, 0.0)
        b1 = tl.load(source + P, is_inside, 0.0) + tl.where(counts == first, m10 * carried0 + m11 * carried1, 0.0)
        maps = tile + m00, tile + m01, tile + m10, tile + m11, b0, b1
        _, _, _, _, x0, x1 = tl.associative_scan(maps, 0, _compose_matrices)
        tl.store(result + places, x0, is_inside)
        tl.store(result + places + P, x1, is_inside)
        carried0, carried1 = _last_row(x0, STEPS), _last_row(x1, STEPS)
        if IS_ADJOINT:
            has_before = is_mode & (counts < length - 1)
            before0 = tl.load(states + places + onward, has_before, 0.0)
            before1 = tl.load(states + places + onward + P, has_before, 0.0)
            d00, d01, d10, d11 = d00 + x0 * before0, d01 + x0 * before1, d10 + x1 * before0, d11 + x1 * before1
    if IS_ADJOINT:
        target = entries_grad + (example * DIRECTIONS + direction) * 4 * P + modes
        tl.store(target, tl.sum(d00, 0)[None, :], is_mode)
        tl.store(target + P, tl.sum(d01, 0)[None, :], is_mode)
        tl.store(target + 2 * P, tl.sum(d10, 0)[None, :], is_mode)
        tl.store(target + 3 * P, tl.sum(d11, 0)[None, :], is_mode)
