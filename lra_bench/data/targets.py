"""Class labels and regression values, however a source spells them."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

from lra_bench.errors import UserError, suggest

_WHOLE = re.compile(r"([-+]?\d+)(\.0*)?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_MISSING = "the target is missing, NaN or infinite. Fill it in or remove the example."


def _loosely(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".,;:!") or label


class Labels:
    """Classes are those that the task or its format lists, or else the labels found, in sorted order."""

    def __init__(self, listed: list[str] | None) -> None:
        self.listed = listed and [self._spelling(label) for label in listed]
        self._spellings: dict[str, str] = {}
        # How each class was first written, such as "007" for the class "7".
        self.as_written = dict(zip(self.listed or (), listed or (), strict=True))

    def check(self, value: Any) -> str:
        value = self._single(value)
        label = self._spelling(value)
        if self.listed:
            return self._listed_as(label, self.listed)
        self.as_written.setdefault(label, value.strip() if isinstance(value, str) else label)
        if label.casefold() in ("nan", "na", "n/a", "#n/a", "null", "inf", "-inf"):
            raise UserError(f"the label '{label}' looks like a missing value. If it is a class, list 'classes'.")
        if _FRACTION.fullmatch(label):
            raise UserError(f"the label {label} is a fraction. Set 'objective: regression', or list 'classes'.")
        first = self._spellings.setdefault(_loosely(label), label)
        if first != label:
            raise UserError(
                f"the label '{label}' differs from '{first}' only in case or punctuation. List 'classes' "
                "in the task: with one of them to merge the two, or with both to keep them apart."
            )
        return first

    @staticmethod
    def _single(value: Any) -> Any:
        if isinstance(value, str | int):
            return value
        values = np.asarray(value, dtype=object).ravel()
        if len(values) != 1:
            raise UserError(f"a class label is one value, and this target has {len(values)}.")
        return values[0]

    @staticmethod
    def _spelling(value: Any) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)) or not str(value).strip():
            raise UserError(_MISSING)
        text = value.decode() if isinstance(value, bytes) else str(value)
        label = " ".join(unicodedata.normalize("NFC", text).split())
        whole = _WHOLE.fullmatch(label)
        return str(int(whole[1])) if whole else label

    @staticmethod
    def _listed_as(label: str, listed: list[str]) -> str:
        matches = [label] if label in listed else [name for name in listed if _loosely(name) == _loosely(label)]
        if len(matches) != 1:
            raise UserError(f"the label '{label}' is not one of the classes. {suggest(label, listed)}")
        return matches[0]

    def encode(self, labels: list[str]) -> tuple[np.ndarray, list[str] | None]:
        """int64 (examples,), and the name of each class."""
        found = set(labels)
        numeric = all(_WHOLE.fullmatch(label) for label in found)
        classes = self.listed or sorted(found, key=int if numeric else str.casefold)
        if len(classes) < 2:
            raise UserError(f"Every example has the label '{classes[0]}'. A task needs two classes or more.")
        ids = {name: index for index, name in enumerate(classes)}
        return np.array([ids[label] for label in labels], "<i8"), classes


class Values:
    def __init__(self) -> None:
        self._count: int | None = None

    def check(self, value: Any) -> np.ndarray:
        try:
            with np.errstate(over="ignore"):
                values = np.asarray(value, dtype="<f4").ravel()
        except (TypeError, ValueError) as error:
            raise UserError(f"the target {value!r:.60} is not a number.") from error
        if not values.size or not np.isfinite(values).all():
            raise UserError(_MISSING)
        self._count = self._count or len(values)
        if len(values) != self._count:
            raise UserError(f"the target has {len(values)} values, and the first had {self._count}.")
        return values

    def encode(self, values: list[np.ndarray]) -> tuple[np.ndarray, list[str] | None]:
        """float32 (examples, outputs), and no classes."""
        return np.stack(values), None
