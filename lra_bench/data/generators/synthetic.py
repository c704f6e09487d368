"""Small tasks that each probe one ability of a sequence layer.

An example is its inputs and a target at every step, of which only the answers are scored.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import RandomState

from lra_bench.config.generated_sources import Adding, Copying, Generated, InductionHeads, Mqar, Parity
from lra_bench.config.source import SPLITS
from lra_bench.data.prepared import UNSCORED

Drawn = tuple[np.ndarray, np.ndarray]

_BLANK = _TRIGGER = 0
_QUERY_POWER = -0.99  # As in the MQAR paper, slot j has the weight j to this power: most queries come early.


def generate(source: Generated) -> Iterator[Drawn]:
    """The examples of all splits in turn. Each split has its own stream, so its size changes no other's examples."""
    draws: dict[type, Callable[..., Drawn]] = {
        Copying: copying,
        InductionHeads: induction_heads,
        Mqar: mqar,
        Parity: parity,
        Adding: adding,
    }
    for number, split in enumerate(SPLITS):
        random = RandomState(np.random.MT19937([source.seed, number]))  # Its streams are frozen across releases.
        for _ in range(getattr(source.size, split)):
            yield draws[type(source)](source, random, split)


def copying(source: Copying, random: RandomState, split: str) -> Drawn:
    tokens, marker = random.randint(source.answers.start, source.answers.stop, source.tokens), source.symbols - 1
    span = source.tokens + source.blanks
    places = np.sort(random.permutation(span)[: source.tokens]) if source.selective else np.arange(source.tokens)
    inputs = np.repeat([_BLANK, marker], [span, source.tokens])
    inputs[places] = tokens
    return inputs, _scored_at(span + np.arange(source.tokens), tokens, len(inputs))


def induction_heads(source: InductionHeads, random: RandomState, split: str) -> Drawn:
    inputs = random.randint(source.answers.start, source.answers.stop, source.length)
    first = random.randint(source.length - 2)
    inputs[[first, -1]] = _TRIGGER
    return inputs, _scored_at(-1, inputs[first + 1], source.length)


def mqar(source: Mqar, random: RandomState, split: str) -> Drawn:
    keys = 1 + random.permutation(source.answers.start - 1)[: source.pairs]
    values = source.answers.start + random.permutation(len(source.answers))[: source.pairs]
    weights = np.arange(1, source.length // 2 - source.pairs + 1) ** _QUERY_POWER
    slots = random.choice(len(weights), source.pairs, replace=False, p=weights / weights.sum())
    queries = 2 * (source.pairs + slots)
    inputs = np.full(source.length, _BLANK)
    inputs[: 2 * source.pairs] = np.stack([keys, values], 1).ravel()
    inputs[queries] = keys
    return inputs, _scored_at(queries, values, source.length)


def parity(source: Parity, random: RandomState, split: str) -> Drawn:
    shortest, longest = source.test_lengths if split == "test" else source.lengths
    bits = random.randint(2, size=random.randint(shortest, longest + 1))
    return bits, _scored_at(-1, bits.sum() % 2, len(bits))


def adding(source: Adding, random: RandomState, split: str) -> Drawn:
    values, marks, half = random.rand(source.length), np.zeros(source.length), source.length // 2
    marks[[random.randint(half), random.randint(half, source.length)]] = 1
    targets = np.full(source.length, np.nan)
    targets[-1] = values @ marks
    return np.stack([values, marks], 1), targets


def _scored_at(places: np.ndarray | int, answers: np.ndarray, length: int) -> np.ndarray:
    targets = np.full(length, UNSCORED)
    targets[places] = answers
    return targets
