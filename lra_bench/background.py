"""Repeat a small task in a thread for the length of a block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(task: Callable[[], None], seconds: float) -> Iterator[None]:
    """The first call comes after `seconds`. None is under way once the block has ended."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            task()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
