"""Formats that consist of a few files with fixed names."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from lra_bench.data.archives import Member, walk
from lra_bench.errors import UserError


def base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()


def require_all(needed: Iterable[str], found: Collection[str], paths: list[Path]) -> None:
    if missing := [name for name in needed if name not in found]:
        raise UserError(f"Found no {', '.join(missing)} in {', '.join(map(str, paths))}.")


def ambiguous(first: str, second: str) -> UserError:
    return UserError(f"Both {first} and {second} could be meant. Give a path that holds only one of them.")


def read_each(
    paths: list[Path], needed: Collection[str], role: Callable[[str], str], load: Callable[[Member], bytes]
) -> dict[str, tuple[bytes, str]]:
    """The content and origin of each needed file. `role` gives the standard spelling of a file's name."""
    found: dict[str, tuple[bytes, str]] = {}
    for member in walk(paths, lambda name: role(base_name(name)) in needed):
        content = load(member)
        earlier, origin = found.setdefault(role(base_name(member.name)), (content, member.origin))
        if earlier != content:
            raise ambiguous(origin, member.origin)
    require_all(needed, found, paths)
    return found


def innermost(copies: Collection[str]) -> str:
    """LRA's archive repeats some folders, and S4 reads the copies in the nested lra_release/lra_release."""
    depths = {name: name.split("/").count("lra_release") for name in copies}
    first, *others = [name for name in copies if depths[name] == max(depths.values())]
    if others:
        raise ambiguous(first, others[0])
    return first
