"""The CSV file that `lra-bench predict` writes: a row for each example."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lra_bench.data.cache import with_origins
from lra_bench.data.encoding import EncodedInput
from lra_bench.data.new_inputs import InputFiles
from lra_bench.data.progress import counted
from lra_bench.data.reading import Origin
from lra_bench.data.stamps import declared_paths
from lra_bench.errors import UserError
from lra_bench.files import atomic_write
from lra_bench.training.prediction import Located, Predictor
from lra_bench.training.saved import SavedRun

_FIRST_COLUMNS = b"file,row,prediction"
_NUMBER_OR_SIGNS = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]+")


def predict_files(run: SavedRun, paths: Sequence[Path], output: Path, names: Sequence[str], by_line: bool) -> int:
    """Returns the number of rows."""
    _spare(paths, output)
    inputs = InputFiles(run.encoding, names, by_line, left_out=output).read(paths)
    return _write(output, run.predictor, run.predictor.encoded(inputs), targets=None)


def predict_split(run: SavedRun, name: str, output: Path) -> int:
    """Returns the number of rows. Each has its true answer too."""
    _spare(declared_paths(run.task), output)
    split = with_origins(run.task, run.data).split(name)
    origins = split.origins() or [Origin(f"{name} split", index) for index in range(len(split))]
    examples = ((origin, EncodedInput(split.sequences(index), False)) for index, origin in enumerate(origins))
    return _write(output, run.predictor, examples, split.targets)


def _write(output: Path, predictor: Predictor, examples: Iterable[Located], targets: np.ndarray | None) -> int:
    count = truncated = 0
    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(output) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        writer = csv.writer(text)
        for (origin, example), row in counted(predictor.predictions(examples), "Predicting"):
            cells = dict(_cells(predictor, origin, row, None if targets is None else targets[count]))
            if count == 0:
                writer.writerow(cells)
            writer.writerow(map(_as_text, cells.values()))
            count, truncated = count + 1, truncated + example.truncated
        text.detach()  # Flushes, and leaves the file open to be synced.
    if truncated:
        print(f"Warning: {truncated:,} input(s) were cut to the run's input.max_length.", file=sys.stderr)
    return count


def _spare(inputs: Sequence[Path], output: Path) -> None:
    """A slip on the command line must not put predictions in the place of the inputs."""
    if output.is_file() and any(output.resolve().is_relative_to(path.resolve()) for path in inputs):
        with output.open("rb") as file:
            start = file.read(len(_FIRST_COLUMNS))
        if start not in (b"", _FIRST_COLUMNS):
            raise UserError(f"{output} is among the inputs, and holds no predictions. Choose another --output.")


def _cells(predictor: Predictor, origin: Origin, row: np.ndarray, target: Any) -> Iterator[tuple[str, Any]]:
    labels, names = predictor.encoding.labels, predictor.encoding.output_names
    yield "file", origin.file
    yield "row", origin.row
    yield "prediction", predictor.answer(row) if labels else _values(row)
    if target is not None:
        yield "target", labels[target] if labels else _values(target)
    if labels or len(names) > 1:
        prefix = "probability" if labels else "prediction"
        yield from ((f"{prefix}_{name}", value) for name, value in zip(names, row, strict=True))


def _values(row: np.ndarray) -> Any:
    """One number, or several in a cell as a table source reads them."""
    return row[0] if len(row) == 1 else f"[{', '.join(map(str, row))}]"


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula. A label such as -1 or + is none."""
    starts_as_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if starts_as_formula and not _NUMBER_OR_SIGNS.fullmatch(cell) else cell
