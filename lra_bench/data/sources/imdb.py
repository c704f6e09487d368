"""The Large Movie Review Dataset."""

import re
from collections.abc import Iterator

from lra_bench.data.archives import decode, walk
from lra_bench.data.reading import Example, Origin, Reading
from lra_bench.data.sources.named_files import ambiguous, require_all

_REVIEW = re.compile(r"(?:^|/)((?:train|test)/(?:neg|pos))/(\d+)_\d+\.txt$", re.IGNORECASE)
_FOLDERS = ("train/neg", "train/pos", "test/neg", "test/pos")
_OFFICIAL_IDS = set(range(12_500))


def read(reading: Reading) -> Iterator[Example]:
    folders: dict[str, dict[int, tuple[bytes, str]]] = {}
    for member in walk(reading.paths, _REVIEW.search):
        ((folder, number),) = _REVIEW.findall(member.name)
        content = member.read()
        earlier, origin = folders.setdefault(folder.lower(), {}).setdefault(int(number), (content, member.origin))
        if earlier != content:
            raise ambiguous(origin, member.origin)
    require_all(_FOLDERS, folders, reading.paths)
    reading.official = all(reviews.keys() == _OFFICIAL_IDS for reviews in folders.values())
    reading.classes = ["neg", "pos"]
    for folder in _FOLDERS:
        split, label = folder.split("/")
        for _, (content, origin) in sorted(folders[folder].items()):
            yield Example((decode(content, origin),), label, split, Origin(origin))
