"""Match the columns that a task names to those of a file, whatever their case and spacing."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from lra_bench.errors import UserError, suggest


def _plain(name: object) -> str:
    return " ".join(str(name).casefold().replace("_", " ").split())


class Columns:
    """A name with * stands for all columns that fit, in the first file's order, bar those named outright."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.expanded: dict[str, list[str]] = {}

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
        return {name: _place(name, index.get(_plain(name), []), header, origin) for name in wanted}

    def _matches(self, name: str, header: Sequence[str]) -> list[int]:
        cells = list(map(_plain, header))
        exact = [place for place, cell in enumerate(cells) if cell == _plain(name)]
        if exact or "*" not in name:
            return exact
        taken = {"", *map(_plain, self._names)}
        return [place for place, cell in enumerate(cells) if cell not in taken and fnmatchcase(cell, _plain(name))]


def _place(name: str, alike: list[int], header: Sequence[str], origin: str) -> int:
    if not alike:
        names = [cell.strip()[:40] for cell in header[:30]]
        raise UserError(f"{origin} has no column '{name}'. {suggest(name, names)}")
    places = alike if len(alike) == 1 else [place for place in alike if header[place] == name]
    if len(places) != 1:
        raise UserError(f"{origin} has {len(alike)} columns named '{name}'. Rename all but one.")
    return places[0]
