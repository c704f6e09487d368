import pytest

from lra_bench.errors import suggest

KEYS = ["seed", "model.d_model", "model.init", "train.batch_size", "train.weight_decay", "train.epochs", "train.lr"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("model.d_modle", "model.d_model"),
        ("trian.lr", "train.lr"),
        ("epoch", "train.epochs"),
        ("SEED", "seed"),
        ("model.inti", "model.init"),
    ],
)
def test_a_slip_gets_a_suggestion(typed, meant):
    assert suggest(typed, KEYS) == f"Did you mean '{meant}'?"


@pytest.mark.parametrize("typed", ["patience", "class_weights", "train.patience", "train.class_weights", "train.steps"])
def test_another_word_gets_the_choices(typed):
    assert suggest(typed, KEYS).startswith("Choose from: ")


def test_the_choices_are_those_of_the_section_and_never_endless():
    assert suggest("model.heads", KEYS) == "Choose from: model.d_model, model.init."
    assert suggest("cat", map(str, range(1000))).endswith("48, 49 and 950 more.")
