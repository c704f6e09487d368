"""Match the columns that a task names to those of a file, whatever their case and spacing."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from lra_bench.data.reading import Origin
from lra_bench.errors import UserError, suggest

Row = tuple[Origin, dict[str, Any]]  # Where it stands, and its cells under the names in `Columns`.


def _plain(name: object) -> str:
    return " ".join(str(name).casefold().replace("_", " ").split())


class Columns:
    """A name with * stands for all columns that fit, in the first file's order, bar those named outright.

    A file of new inputs may have the `ignored` columns or not. `expanded` fixes what each name stands for.
    """

    def __init__(
        self, names: Sequence[str], ignored: Sequence[str] = (), expanded: dict[str, list[str]] | None = None
    ) -> None:
        self._names, self.ignored = names, ignored
        self.expanded = dict(expanded or {})
        self._is_fixed = bool(expanded)
        self.surplus: dict[str, None] = {}  # Columns that fit a name with *, and are not among the fixed ones.

    def are_all_in(self, header: Sequence[str]) -> bool:
        present = set(map(_plain, header))
        return all(_plain(column) in present for name in self._names for column in self.expanded.get(name, [name]))

    def without_ignored(self, header: Sequence[str]) -> list[str]:
        places = {place for name in self.ignored for place in self._matches(name, header)}
        return [cell for place, cell in enumerate(header) if place not in places]

    def count_in(self, header: Sequence[str]) -> int:
        return sum(bool(self._matches(name, header)) for name in self._names)

    def places(self, header: Sequence[str], origin: str) -> dict[str, int]:
        """Where each wanted column stands in `header`."""
        if not self.expanded:
            for name in self._names:
                found = [header[place] for place in self._matches(name, header)]
                self.expanded[name] = found if "*" in name and found else [name]
        index: dict[str, list[int]] = {}
        for place, cell in enumerate(header):
            index.setdefault(_plain(cell), []).append(place)
        wanted = [column for columns in self.expanded.values() for column in columns]
        places = {name: _place(name, index.get(_plain(name), []), header, origin) for name in wanted}
        if self._is_fixed:
            fitting = {place for name in self._names if "*" in name for place in self._matches(name, header)}
            self.surplus |= dict.fromkeys(header[place] for place in sorted(fitting - set(places.values())))
        return places

    def _matches(self, name: str, header: Sequence[str]) -> list[int]:
        cells = list(map(_plain, header))
        exact = [place for place, cell in enumerate(cells) if cell == _plain(name)]
        if exact or "*" not in name:
            return exact
        taken = {"", *map(_plain, self._names), *map(_plain, self.ignored)}
        return [place for place, cell in enumerate(cells) if cell not in taken and fnmatchcase(cell, _plain(name))]


def _place(name: str, alike: list[int], header: Sequence[str], origin: str) -> int:
    if not alike:
        names = [cell.strip()[:40] for cell in header[:30]]
        raise UserError(f"{origin} has no column '{name}'. {suggest(name, names)}")
    places = alike if len(alike) == 1 else [place for place in alike if header[place] == name]
    if len(places) != 1:
        raise UserError(f"{origin} has {len(alike)} columns named '{name}'. Rename all but one.")
    return places[0]
