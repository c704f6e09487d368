"""Time and peak memory of `data prepare retrieval`, on made-up files with rows as large as AAN's.

python benchmarks/aan_import.py 100 1000    # sizes in MB; the files go to the system's temporary folder
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DOCUMENT_BYTES = 29_000


def write_pairs(folder: Path, megabytes: int) -> int:
    chance = random.Random(0)
    corpus = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz    .,", k=1_000_000))
    rows = megabytes * 10**6 // (2 * DOCUMENT_BYTES)
    for split, count in {"train": rows - 2 * (rows // 10), "eval": rows // 10, "test": rows // 10}.items():
        with (folder / f"new_aan_pairs.{split}.tsv").open("w") as file:
            for row in range(count):
                starts = chance.sample(range(len(corpus) - DOCUMENT_BYTES), 2)
                first, second = (corpus[start : start + DOCUMENT_BYTES] for start in starts)
                file.write(f"{row % 2}.0\tA\tB\tb'{first}'\tb'{second}'\n")
    return rows


def measure(megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        rows = write_pairs(Path(folder), megabytes)
        command = [sys.executable, "-m", "lra_bench", "data", "prepare", "retrieval", "--from", folder]
        start = time.perf_counter()
        child = subprocess.Popen(command, env=os.environ | {"LRA_BENCH_DATA": cache}, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("The import failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{megabytes:,} MB, {rows:,} pairs: {seconds:.1f} s, {cpu:.1f} CPU s, peak {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    for size in sys.argv[1:] or ("100", "1000"):
        measure(int(size))
