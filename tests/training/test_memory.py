import gc
import weakref

import torch

from lra_bench.training.memory import peak_bytes


def test_the_peak_is_the_works_own_and_earlier_garbage_outlasts_it(capfd):
    gc.collect()
    garbage = [torch.empty(5_000)]
    garbage.append(garbage)
    earlier = weakref.ref(garbage[0])
    del garbage
    seen = []

    def work():
        held = [torch.empty(1_000), *([] for _ in range(100_000))]  # Enough objects to start a collection.
        seen.append(earlier() is not None)
        del held

    assert peak_bytes(work, torch.device("cpu")) == 4_000
    assert seen == [True]
    assert gc.isenabled()
    assert "Memory block" not in capfd.readouterr().err
