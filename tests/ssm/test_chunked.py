"""The chunked form in plain torch and, on a GPU, in Triton."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lra_bench.ops import using
from lra_bench.ops.table import recording
from tests.models.building import TOKENS, tiny
from tests.ops.layer_checks import KERNELS, error_against_the_recurrence, gradient_error, layer_of

every_backbone = pytest.mark.parametrize("backbone", KERNELS)
every_form = pytest.mark.parametrize(
    ("ops", "device"),
    [("chunked", "cpu"), *(pytest.param(ops, "cuda", marks=pytest.mark.gpu) for ops in ("chunked", "fused"))],
)


@every_backbone
@every_form
@pytest.mark.parametrize("length", [37, 128, 16_384])
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-3), (True, 1e-2)])
def test_it_matches_the_recurrence(backbone, ops, device, length, bf16, tolerance):
    assert error_against_the_recurrence(layer_of(backbone, length).to(device), ops, length, bf16) < tolerance


@every_backbone
@every_form
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-3), (True, 3e-2)])
def test_its_gradients_match_float64(backbone, ops, device, bf16, tolerance):
    assert gradient_error(layer_of(backbone, 1000).to(device), ops, 1000, bf16, batch=18) < tolerance


@every_backbone
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    length=st.integers(1, 600),
    max_length=st.sampled_from([1, 100, 128, 384]),
    directions=st.integers(1, 2),
    rate=st.sampled_from([1.0, 0.5, 3.0]),
    init=st.sampled_from(["legs", "legt", "fout", "random"]),
    n_ssm=st.sampled_from([1, 3]),
)
def test_any_length_direction_and_rate_in_float64(backbone, length, max_length, directions, rate, init, n_ssm):
    layer = layer_of(backbone, max_length, d_state=6, directions=directions, init=init, n_ssm=n_ssm).double()
    layer.rate = rate
    assert error_against_the_recurrence(layer, "chunked", length) < 1e-8


@every_backbone
@pytest.mark.parametrize(
    "options", [{"n_ssm": 2, "train_b": False}, {"bidirectional": False, "prenorm": True}], ids=str
)
@pytest.mark.parametrize("recompute", [False, True])
def test_a_padded_model_gets_the_ffts_gradients_from_tables_built_for_all_layers_at_once(backbone, options, recompute):
    tokens, lengths, outcomes = torch.randint(7, (3, 200)), torch.tensor([200, 129, 1]), []
    for ops in ("torch", "chunked"):
        model = tiny(backbone, TOKENS, dropout=0.1, **options).double()
        model.recompute = recompute
        with using(ops), recording() as ran:
            loss = model(tokens, lengths).square().sum()
        loss.backward()
        outcomes.append([loss, *(each.grad for each in model.parameters() if each.requires_grad)])
    assert "convolve" not in ran
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("options", [{"taps": 5}, {"backbone": "longconv"}, {"backbone": "dplr", "backend": "torch"}])
def test_what_has_no_chunked_form_takes_the_fft(options):
    model, inputs = tiny(**options).eval(), torch.randn(2, 30, 2)
    with using("chunked"), recording() as ran:
        actual = model(inputs)
    assert "scan" not in ran
    torch.testing.assert_close(actual, model(inputs))


def test_evaluation_builds_each_table_once():
    model, inputs = tiny("dplr").eval(), torch.randn(2, 30, 2)
    with using("chunked"), model.fixed_kernels():
        model(inputs[:, :5])
        with recording() as ran:
            actual = model(inputs)
    assert "scan" in ran
    assert "chunk_table" not in ran
    torch.testing.assert_close(actual, model(inputs))


def test_no_table_holds_a_denormal():
    with using("chunked"):
        tables = layer_of("diagonal", 128, init="real", dt_min=0.01).tables()
    for table in tables:
        assert table[table != 0].abs().min() > torch.finfo(torch.float32).tiny ** 0.5


@every_backbone
def test_streaming_in_pieces_gives_the_whole_sequences_outputs_and_gradients(backbone):
    layer = layer_of(backbone, 300, d_state=8, directions=1).double()
    inputs = torch.randn(2, 600, 3, dtype=torch.float64, requires_grad=True)
    state, pieces = layer.initial_state(2), []
    for piece in inputs.split([130, 7, 256, 207], 1):
        output, state = layer.stream(piece, state)
        pieces.append(output)
    leaves = [inputs, *layer.parameters()]
    streamed, whole = (
        [output, *torch.autograd.grad(output.square().sum(), leaves)]
        for output in (torch.cat(pieces, 1), layer(inputs))
    )
    torch.testing.assert_close(streamed, whole)


@every_backbone
def test_stepping_goes_on_from_a_stream_at_its_rate(backbone):
    layer, inputs = layer_of(backbone, 300, d_state=8, directions=1).double(), torch.randn(2, 257, 3).double()
    layer.rate = 0.5
    expected, state = layer(inputs)[:, -1], layer.initial_state(2)
    layer.rate = 1.0
    _, state = layer.stream(inputs[:, :-1], state)
    torch.testing.assert_close(layer.step(inputs[:, -1], state)[0], expected)
