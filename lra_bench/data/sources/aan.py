"""Pairs of papers from the ACL Anthology Network, in LRA's tab-separated files."""

import hashlib
import re
from collections.abc import Iterator

from lra_bench.data.archives import decode, walk
from lra_bench.data.reading import Example, Origin, Reading, numbered
from lra_bench.data.sources.named_files import ambiguous, base_name, require_all
from lra_bench.errors import UserError

_FILES = {  # The split, and the SHA-256 of the released file.
    "new_aan_pairs.train.tsv": ("train", "0858d52d62320fa1aa07c2defb3124b86a5a6e1e5292a847f130356ea39d81d9"),
    "new_aan_pairs.eval.tsv": ("val", "53f7008370276e26b7f1c2f74b187de76f1c6edd089d978ace7b946918fd259c"),
    "new_aan_pairs.test.tsv": ("test", "fef3c879f83d3e5173331dacbdd9a812a6d2af245396a1365dcb3e4b249831c9"),
}
_BYTES_LITERAL = re.compile(r"\"?b['\"]")


def read(reading: Reading) -> Iterator[Example]:
    reading.classes = numbered(2)
    origins: dict[str, str] = {}
    matches = []
    for member in walk(reading.paths, lambda name: base_name(name) in _FILES):
        name = base_name(member.name)
        if name in origins:
            raise ambiguous(origins[name], member.origin)
        split, released = _FILES[name]
        checksum = hashlib.sha256()
        for origin, line in member.lines():
            checksum.update(line)
            if not line.isspace():
                origins[name] = member.origin
                yield _example(decode(line, origin), split, origin)
        matches.append(checksum.hexdigest() == released)
    require_all(_FILES, origins, reading.paths)
    reading.official = all(matches)


def _example(line: str, split: str, origin: Origin) -> Example:
    fields = line.rstrip("\r\n").split("\t")
    # The texts are written as b'...', which shows whether the file's last one is whole.
    is_cut = _BYTES_LITERAL.match(fields[-1]) and not line.endswith(("\n", "'", '"'))
    if len(fields) != 5 or is_cut:
        raise UserError(f"{origin} is cut off, or is not a label, two ids and two texts between tabs.")
    return Example((_unquoted(fields[3]), _unquoted(fields[4])), fields[0], split, origin)


def _unquoted(field: str) -> str:
    """As S4's CSV reader has it."""
    return field[1:-1].replace('""', '"') if len(field) > 1 and field[0] == field[-1] == '"' else field
