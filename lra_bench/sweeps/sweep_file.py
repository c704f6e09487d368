"""Read a sweep file and the overrides on its command line, checking every value once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from lra_bench import resources
from lra_bench.config.settings import FILE_KEYS, KEYS, Settings, checked, flatten, parse_overrides
from lra_bench.config.structured import build
from lra_bench.config.yaml_file import parse_yaml, read_yaml
from lra_bench.errors import UserError, suggest
from lra_bench.sweeps.expand import Axis, Choices, Sweep, require_within_cap
from lra_bench.sweeps.search import RandomSearch, draw_samples

_SECTIONS = ("description", "base", "grid", "zip", "random", "include", "exclude")
_LIST_KEYS = ("train.class_weights",)  # One value of these is a list.


@dataclass(frozen=True)
class _Source:
    """Where values were written: its name in messages, and the folder that its paths start from."""

    origin: str
    folder: Path

    def value(self, key: str, value: Any) -> Any:
        if isinstance(value, dict) and not key.startswith("model.layer_args."):
            raise UserError(f"{self.origin}: '{key}' takes plain values. To vary keys together, use 'zip'.")
        if isinstance(value, list) and key in KEYS and key not in _LIST_KEYS:
            raise UserError(f"{self.origin}: '{key}' takes one value here, not a list. Move it to 'grid'.")
        value = checked({key: value}, self.origin)[key]
        if key in FILE_KEYS and resources.is_path(value):
            return str(resources.find(cast(resources.Kind, key), value, self.folder))
        return value

    def settings(self, content: dict[str, Any]) -> Settings:
        return {key: self.value(key, value) for key, value in flatten(content).items()}

    def choices(self, content: dict[str, Any]) -> Choices:
        choices: Choices = {}
        for key, values in flatten(content).items():
            if values == []:
                raise UserError(f"{self.origin}: '{key}' lists no values. Give it at least one.")
            choices[key] = [self.value(key, value) for value in _as_list(values)]
        return choices


def parse_sweep_overrides(arguments: Iterable[str]) -> Choices:
    """Read `key=value` and `key=[value, ...]` arguments."""
    source = _Source("The command line", Path())
    choices: Choices = {}
    for argument in arguments:
        key, _, text = argument.partition("=")
        is_list = text.startswith("[")
        choices |= source.choices({key: parse_yaml(text, key)} if is_list else parse_overrides([argument]))
    return choices


def load_sweep(reference: str) -> Sweep:
    path = resources.find("sweep", reference)
    content = {name: value for name, value in read_yaml(path).items() if value is not None}
    for name in content.keys() - set(_SECTIONS):
        raise UserError(f"{path}: unknown section '{name}'. {suggest(name, _SECTIONS)}")

    def source(section: str) -> _Source:
        return _Source(f"{path}, in '{section}'", path.parent)

    def mappings(section: str, many: bool = False) -> list[dict[str, Any]]:
        found = _as_list(content.get(section, [])) if many else [content.get(section, {})]
        if not all(isinstance(item, dict) and (flatten(item) or not many) for item in found):
            shape = "a list of entries, each with" if many else "lines of"
            raise UserError(f"{path}: '{section}' takes {shape} 'key: value'.")
        return found

    grid = source("grid").choices(*mappings("grid"))
    axes = [Axis([{key: value} for value in values]) for key, values in grid.items()]
    axes += [_zipped(group, source("zip")) for group in mappings("zip", many=True)]
    axes += [_sampled(search, source("random")) for search in mappings("random") if search]
    sweep = Sweep(
        name=path.stem,
        base=source("base").settings(*mappings("base")),
        axes=axes,
        include=[source("include").choices(entry) for entry in mappings("include", many=True)],
        exclude=[source("exclude").choices(rule) for rule in mappings("exclude", many=True)],
    )
    for key, count in Counter(key for axis in axes for key in axis.rows[0]).items():
        if count > 1:
            raise UserError(f"{path}: '{key}' is on {count} axes. Keep it in one of grid, zip and random.")
    _check_exclusions(sweep, source("exclude").origin)
    return sweep


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _zipped(group: dict[str, Any], source: _Source) -> Axis:
    columns = source.choices(group)
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"'{key}' has {len(values)}" for key, values in columns.items())
        raise UserError(f"{source.origin}: zipped keys need equally many values, but {lengths}.")
    return Axis([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def _sampled(content: dict[str, Any], source: _Source) -> Axis:
    search = build(RandomSearch, content, source.origin)
    space = flatten(search.space)
    if search.samples < 1 or not space:
        raise UserError(f"{source.origin}: give at least one sample, and at least one key under 'space'.")
    require_within_cap(search.samples)
    # Flattening stops at a layer argument, so its range is still a mapping.
    for key in [key for key, value in space.items() if isinstance(value, dict)]:
        space |= {f"{key}.{kind}": bounds for kind, bounds in space.pop(key).items()}
    samples = draw_samples(space, search.samples, search.seed, source.origin)
    return Axis([source.settings(sample) for sample in samples], is_random=True)


def _check_exclusions(sweep: Sweep, origin: str) -> None:
    """A rule that can match nothing is a slip, and would train the very runs that it was written to spare."""
    for rule in sweep.exclude:
        for key, values in rule.items():
            rows = next((axis.rows for axis in sweep.axes if key in axis), [sweep.base])
            taken = [row[key] for row in rows if key in row]
            if not taken:
                raise UserError(f"{origin}: the sweep does not set '{key}', so this rule matches no run.")
            for value in values:
                if value not in taken:
                    hint = suggest(value, list(dict.fromkeys(map(str, taken)))[:20])
                    raise UserError(f"{origin}: no run has {key}={value}. {hint}")
