import re

from tests.data.support import aan_files, as_folder, as_tar


def test_prepare_imports_several_paths_and_describes_them(lra_bench, tmp_path):
    train, *others = aan_files(length=4100, test=[(0, 1), (2, 20)]).items()
    as_tar(tmp_path / "a.tar.gz", dict([train]))
    as_folder(tmp_path / "b", dict(others))
    env = {"LRA_BENCH_DATA": str(tmp_path / "cache")}
    output = lra_bench("data", "prepare", "retrieval", "--from", "a.tar.gz", "b", env=env).stdout
    for line in (
        "retrieval: unofficial",
        "examples +4 +1 +2",
        "longest +4,000 +4,000 +4,000",
        "truncated +4 +1 +2",
        "class 1 +2 +0 +1",
        r"1 test example\(s\) also in train, in either order; 2 share a document",
        "Skipped files: 0",
        "Fingerprint: [0-9a-f]{64}",
    ):
        assert re.search(line, output), output
    assert lra_bench("data", "prepare", "retrieval", env=env).stdout == output


def test_a_missing_path_says_what_to_supply(lra_bench):
    error = lra_bench("data", "prepare", "listops", "--from", "nowhere", fails=True).stderr
    assert "nowhere does not exist" in error
    assert "basic_train.tsv" in error
