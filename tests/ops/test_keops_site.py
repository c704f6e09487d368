"""KeOps on the machines of a cluster, whose GPUs and toolkits differ."""

from types import SimpleNamespace

import pytest
import torch

from lra_bench.ops import keops, keops_cache


def test_each_number_and_order_of_gpus_has_its_own_cache(monkeypatch):
    a100, h100 = (8, 0), (9, 0)
    nodes, identities = [[a100], [a100] * 4, [a100, h100], [h100, a100]], set()
    monkeypatch.setattr("ctypes.util.find_library", lambda _: "libnvrtc.so.12")
    for gpus in nodes:
        monkeypatch.setattr(torch.cuda, "device_count", gpus.__len__)
        monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)
        identities.add(keops_cache.cache_identity())
    monkeypatch.setattr("ctypes.util.find_library", lambda _: "libnvrtc.so.13")
    assert len(identities | {keops_cache.cache_identity()}) == len(nodes) + 1


def test_a_missing_toolkit_names_where_keops_looks_for_its_library(tmp_path, monkeypatch):
    monkeypatch.setattr(keops, "cache_folder", lambda: tmp_path / "keops")
    monkeypatch.setattr(keops, "_import_keops", lambda: SimpleNamespace(config=SimpleNamespace(gpu_available=False)))
    with pytest.raises(RuntimeError, match=r"libnvrtc\.so on LD_LIBRARY_PATH"):
        keops._compiled.__wrapped__(1, 1, torch.float32, torch.device("cuda"))
