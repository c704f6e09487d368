"""What an answer that ignores the model scores, and whether a run did any better."""

import math
from dataclasses import dataclass, field

_MARGIN = 0.01  # One point of a score such as accuracy or AUROC, or this share of any other.
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class TrivialAnswer:
    name: str = "the commonest class"
    scores: dict[str, float] = field(default_factory=dict)  # On the test split, by metric.

    def matches(self, score: float, metric: str, mode: str | None, guesses: float = 0) -> bool:
        """Whether a score is no better, to within the margin or the noise of so many independent guesses."""
        if (trivial := self.scores.get(metric)) is None:
            return False
        if mode == "min":
            return score >= trivial - _MARGIN * abs(trivial)
        margin = _MARGIN * max(1, abs(trivial))
        if metric == "accuracy" and guesses >= 1 and 0 < trivial < 1:
            margin = max(margin, _STANDARD_ERRORS * math.sqrt(trivial * (1 - trivial) / guesses))
        return score <= trivial + margin
