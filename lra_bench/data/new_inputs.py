"""Inputs without labels, from files or from Python, read as a run's own source was."""

import dataclasses
import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lra_bench.config.task_schema import Series
from lra_bench.config.task_sources import TEXT_INPUTS, ArraySource, TableSource
from lra_bench.data import media
from lra_bench.data.archives import Member, decode, plain_name, walk
from lra_bench.data.encoding import Encoding
from lra_bench.data.prepared import window_starts
from lra_bench.data.reading import Origin, abridged
from lra_bench.data.sources import arrays, folder, listops, table_cells, table_files, timeseries
from lra_bench.data.sources.table import TableReader
from lra_bench.data.stamps import files_under
from lra_bench.errors import UserError

NewInput = tuple[Origin, tuple[Any, ...]]  # One text, image, sound or array, or the two of a pair.

_TEXT_SUFFIXES = (".txt", ".text")
_CLEANING: dict[str, Callable[[str], str]] = {"table": table_cells.tidy, "listops": listops.without_round_brackets}
_USUAL_COLUMNS = {"listops": ["source"]}  # For a run that read no table. Other texts are under "text".


def from_values(values: Iterable[Any], encoding: Encoding) -> Iterator[NewInput]:
    """Texts, arrays, Pillow images and `Path`s of text, image or sound files. A tuple of two is a pair."""
    if isinstance(values, str | bytes | Path):
        raise UserError(f"Give a list of inputs, even for one: [{values!r:.40}].")
    if isinstance(values, Mapping) or hasattr(values, "columns"):  # Iterating over either gives its columns' names.
        raise UserError('Give the inputs without their table: a column, as in table["text"], or an array of rows.')
    for index, value in enumerate(values):
        parts = value if isinstance(value, tuple) else (value,)
        parts = tuple(_file_content(part, encoding) if isinstance(part, Path) else part for part in parts)
        yield Origin("The inputs", index, "item {} (counting from 0)"), _cleaned(parts, encoding)


def _file_content(path: Path, encoding: Encoding) -> Any:
    if content := folder.file_content(path.read_bytes(), encoding.input.kind, str(path)):
        return content
    raise UserError(f"{path} is empty or unreadable.")


def _cleaned(inputs: tuple[Any, ...], encoding: Encoding) -> tuple[Any, ...]:
    clean = _CLEANING.get(encoding.source.kind, str)
    return tuple(clean(value) if isinstance(value, str) else value for value in inputs)


@dataclass
class InputFiles:
    """Reads tables, arrays, time series, images, sounds and text files, loose, in folders or in archives."""

    encoding: Encoding
    names: Sequence[str] = ()  # Of the column or array, or of the two for a pair, in place of the run's own.
    by_line: bool = False  # Whether each line of a text file is an example.
    left_out: Path | None = None  # The predictions' own file, which may lie among the inputs.

    def read(self, paths: Sequence[Path]) -> Iterator[NewInput]:
        for path in paths:
            if not path.exists():
                raise UserError(f"{path} does not exist.")
        for path in paths:
            for origin, inputs in self._read_path(path):
                yield from self._windows(origin, _cleaned(inputs, self.encoding))

    def _windows(self, origin: Origin, inputs: tuple[Any, ...]) -> Iterator[NewInput]:
        """A forecast continues a series from its end. Any other run with a window answers for each one in it."""
        window, values = self.encoding.info.window, inputs[0]
        if not window or window["horizon"] or np.ndim(values) == 0:
            yield origin, inputs
            return
        time_axis = -1 if getattr(self.encoding.input, "channels_first", False) else 0
        starts = window_starts(np.shape(values)[time_axis], window).tolist()
        for start in starts:
            steps = range(start, start + window["context"])
            yield Origin(str(origin), start + 1, "step {}"), (np.take(values, steps, time_axis),)
        if not starts:  # Its encoder says that it is too short.
            yield origin, inputs

    def _read_path(self, path: Path) -> Iterator[NewInput]:
        """A folder gives the first form of file that it has, so a table of labels beside images is left alone."""
        forms = {
            "table": self._tables,
            "arrays": self._arrays,
            "folder": self._single_files,
            "timeseries": self._series,
        }
        own = self.encoding.source.kind if self.encoding.source.kind in forms else "folder"
        for read in [forms.pop(own), *forms.values()]:
            found = read(path)
            if first := next(found, None):
                yield first
                yield from found
                return
        forms_of_kind = {**folder.CONTENTS, "series": ".ts or .arff files"}.get(self._kind, "text files")
        raise UserError(
            f"Found no example in {path}. Give {forms_of_kind}, .npy or .npz arrays, or CSV, TSV, JSON or Parquet."
        )

    @property
    def _kind(self) -> str:
        return self.encoding.input.kind

    def _arrays(self, path: Path) -> Iterator[NewInput]:
        if any(file.suffix.lower() in arrays.SUFFIXES for file in files_under(path)):
            own = self.encoding.source
            source = own if isinstance(own, ArraySource) else ArraySource("arrays")
            if self.names:
                source = dataclasses.replace(source, input=list(self.names))
            yield from (
                (example.origin, example.inputs) for example in arrays.read_inputs(source, self.encoding.input, path)
            )

    def _series(self, path: Path) -> Iterator[NewInput]:
        spec = self.encoding.input
        if isinstance(spec, Series) and spec.kind == "series":
            info, is_own = self.encoding.info, self.encoding.source.kind == "timeseries"
            suffixes = timeseries.SUFFIXES if is_own and not self.names else (".ts", ".arff")
            width = None if self.encoding.storage.padded or spec.max_length else info.max_length
            for member in walk([path], lambda name: name.lower().endswith(suffixes) and self._may_be_table(name)):
                for origin, values, _ in timeseries.series_in(member, unlabelled_width=width):
                    yield origin, (values.T if spec.channels_first else values,)

    def _tables(self, path: Path) -> Iterator[NewInput]:
        own = self.encoding.source
        source, suffixes = TableSource("table", input=self._usual_columns()), table_files.SUFFIXES
        if isinstance(own, TableSource):
            source = own
            suffixes += tuple(suffix for suffix in self.encoding.suffixes if suffix in (".txt", ".dat", ".data"))
        if self.names:
            source = dataclasses.replace(source, input=list(self.names))
        encoding = self.encoding
        for member in walk([path], lambda name: name.lower().endswith(suffixes) and self._may_be_table(name)):
            table = TableReader(
                source, encoding.input, encoding.objective, bool(encoding.info.window), encoding.columns or {}
            )
            with tempfile.TemporaryDirectory() as scratch:
                file = table_files.copy(member, Path(scratch) / "table", source.encoding)
                yield from ((example.origin, example.inputs) for example in table.examples([(file, "train")]))
            _warn_of_skipped(list(table.columns.surplus), f"column(s) of {file.origin} that the run was not trained on")
            for note in table.notes:
                print(f"Warning: {note}", file=sys.stderr)

    def _may_be_table(self, name: str) -> bool:
        if self.left_out and Path(name).resolve() == self.left_out.resolve():
            return False
        return not (self.by_line and name.lower().endswith(_TEXT_SUFFIXES))

    def _usual_columns(self) -> list[str]:
        return _USUAL_COLUMNS.get(self.encoding.source.kind, ["text" if self._kind in TEXT_INPUTS else "x"])

    def _single_files(self, path: Path) -> Iterator[NewInput]:
        if self._kind == "series":
            return
        others, unreadable, count = set(), [], 0

        def is_wanted(name: str) -> bool:
            if not (is_example := self._is_single_file(name)):
                others.add(name)
            return is_example

        for member in walk([path], is_wanted):
            if self.by_line and self._kind in TEXT_INPUTS:
                yield from _lines(member)
            elif content := folder.file_content(member.read(), self._kind, member.origin):
                if member.origin == str(path) and isinstance(content, str) and "\n" in content.strip():
                    print(f"Note: {path} is one example. To make each line one, add --lines.", file=sys.stderr)
                yield Origin(member.origin), (content,)
            else:
                unreadable.append(member.origin)
            count += 1
        if unreadable and len(unreadable) == count:
            raise UserError(f"{unreadable[0]} is empty or unreadable.")
        _warn_of_skipped(unreadable, "file(s) that are empty or unreadable")
        if count:
            _warn_of_skipped(sorted(others - {plain_name(path.as_posix())}), "file(s) of another type")

    def _is_single_file(self, name: str) -> bool:
        suffix = Path(name).suffix.lower()
        if self._kind in media.SUFFIXES:
            return suffix in media.SUFFIXES[self._kind]
        if self.encoding.source.kind == "folder":  # Its texts may have had any suffix.
            other_forms = (*media.ALL_SUFFIXES, *table_files.SUFFIXES, *arrays.SUFFIXES, *folder.NOT_EXAMPLES)
            return not name.lower().endswith(other_forms)
        return suffix in ("", *_TEXT_SUFFIXES)


def _lines(member: Member) -> Iterator[NewInput]:
    lines = io.StringIO(decode(member.read(), member.origin), newline=None)
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            yield Origin(member.origin, number, "line {}"), (line.removesuffix("\n"),)


def _warn_of_skipped(names: list[str], what: str) -> None:
    if names:
        print(f"Warning: skipped {len(names):,} {what}: {abridged(names)}", file=sys.stderr)
