"""The formats of the UCR, UEA and TSER archives."""

import re

import numpy as np
import pytest

from lra_bench.data import prepare
from lra_bench.data.encoding import Encoding
from lra_bench.data.new_inputs import InputFiles
from lra_bench.errors import UserError
from tests.data.support import as_folder, as_zip, whole

X = np.random.default_rng(0).normal(size=(12, 2, 4)).round(3)  # Series, channels, steps.
Y = np.arange(12) % 2 + 1


def joined(values, separator=","):
    return separator.join(map(str, values))


def ts(x, y, header="@classLabel true 1 2"):
    rows = [f"{':'.join(map(joined, channels))}:{label}" for channels, label in zip(x, y, strict=True)]
    return "\n".join(["# A comment: with a colon", "@problemName Toy", header, "@data", *rows, ""])


def arff(x, y):
    steps = "".join(f"@attribute t{step} numeric\n" for step in range(4))
    if x.shape[1] == 1:
        rows = [joined([*channels[0], label]) for channels, label in zip(x, y, strict=True)]
    else:
        steps = f"@attribute series relational\n{steps}@end series\n"
        rows = ["'" + joined(map(joined, channels), r"\n") + f"',{label}" for channels, label in zip(x, y, strict=True)]
    return f"% Toy\n@relation Toy\n{steps}@attribute target {{1,2}}\n\n@data\n" + "\n".join(rows)


def tsv(x, y):
    return "\n".join(joined([label, *channels[0]], "\t") for channels, label in zip(x, y, strict=True))


def txt(x, y):
    return "\n".join(f"   {joined((f'{v:.7e}' for v in [label, *c[0]]), '  ')}" for c, label in zip(x, y, strict=True))


def files(write, suffix, x=X, name="Toy"):
    return {f"{name}_TRAIN{suffix}": write(x[:8], Y[:8]).encode(), f"{name}_TEST{suffix}": write(x[8:], Y[8:]).encode()}


@pytest.fixture
def task(new_task, tmp_path):
    def write(content, source=None, **keys):
        as_folder(tmp_path / "toy", content)
        return new_task(
            **{"source": {"kind": "timeseries", "path": "toy"} | (source or {}), "input": {"kind": "series"}} | keys
        )

    return write


def assert_holds(data, x):
    inputs, _, targets = whole(data, "test")
    np.testing.assert_allclose(inputs, x[8:].transpose(0, 2, 1), 1e-6)
    assert (data.labels, targets.tolist(), data.sizes["train"]) == (["1", "2"], (Y[8:] - 1).tolist(), 7)


@pytest.mark.parametrize(("write", "channels"), [(ts, 1), (ts, 2), (arff, 1), (arff, 2), (tsv, 1), (txt, 1)])
@pytest.mark.parametrize(
    "saved", [bytes, lambda text: b"\xef\xbb\xbf" + text.upper().replace(b"\\N", b"\\n").replace(b"\n", b" \r\n\r\n")]
)
def test_every_format_gives_the_same_series_in_training_and_as_new_inputs(task, tmp_path, write, channels, saved):
    x, suffix = X[:, :channels], f".{write.__name__}"
    toy = task({name: saved(text) for name, text in files(write, suffix, x).items()})
    assert_holds(data := prepare(toy), x)
    found = InputFiles(Encoding.of(toy, data)).read([tmp_path / f"toy/Toy_TEST{suffix}"])
    np.testing.assert_allclose([values for _, (values,) in found], x[8:].transpose(0, 2, 1))


def test_old_line_ends_and_quoted_cells(task):
    assert_holds(prepare(task(files(lambda x, y: ts(x, y).replace("\n", "\r"), ".ts"))), X)
    quoted = files(lambda x, y: re.sub(r"\S+", r'"\g<0>"', tsv(x, y)), ".tsv", name="Quoted")
    assert_holds(prepare(task(quoted, {"name": "Quoted"})), X[:, :1])


def test_an_archive_with_several_formats_and_sets(task, tmp_path):
    content = files(ts, ".ts") | files(arff, ".arff", -X) | files(arff, ".arff", X[:, :1], "ToyDimension1")
    as_zip(tmp_path / "one.zip", content | {"Toy.txt": b"About this set"})
    assert_holds(prepare(task({}, {"path": "one.zip"})), X)
    content |= files(ts, ".ts", 2 * X, "Other")
    with pytest.raises(UserError, match=r"several sets: other, toy\. .*source\.name"):
        prepare(task(content))
    assert_holds(prepare(task(content, {"name": "Other"})), 2 * X)


def test_series_of_unequal_length(task):
    lengths = np.arange(12) % 3 + 2
    ragged = [x[:1, :length] for x, length in zip(X, lengths, strict=True)]
    padded = np.where(np.arange(4) < lengths[:, None, None], X[:, :1], np.nan)
    first = prepare(task(files(ts, ".ts", ragged, "A") | files(tsv, ".tsv", padded, "B"), {"name": "A"}))
    assert first.split("test").lengths.tolist() == lengths[8:].tolist()
    assert prepare(task({}, {"name": "B"})).info.fingerprint == first.info.fingerprint


def test_one_file_of_two_is_noted(task):
    data = prepare(task(files(ts, ".ts"), {"path": "toy/Toy_TRAIN.ts"}))
    assert "name the folder" in data.statistics["notes"][0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ts", ts(X, Y, "@targetLabel true"), "objective: regression"),
        ("a.ts", ts(X, Y, "@timeStamps true"), "time stamps"),
        ("a.ts", ts(X, Y).replace("@data\n", ""), "line 4 comes before @data"),
        ("a.ts", ts(X, Y) + "1,2,3", "line 17: .*cut off"),
        ("a.ts", ts(X, Y) + "1,2:1", r"line 17: .*1 channel\(s\), and the first had 2"),
        ("a.ts", ts(X, Y) + "1,x:1,2:1", "line 17: .*'x'"),
        ("a.ts", ts(X, Y) + "1,?,3:1,2,3:1", r"line 17: .*input\.missing"),
        ("a.ts", "@data\n" + "1," * (2**18 + 1), "limit of 262,144"),
        ("a.ts", "", "has no series"),
        ("a.arff", arff(X, Y)[:-30], "cannot be read as ARFF"),
        ("a.arff", "", "cannot be read as ARFF"),
        ("a.tsv", "A title\t\t\n" + tsv(X, Y), "line 1: .*no title"),
        ("a.csv", "1,2", r"Found no \.ts"),
    ],
    ids=range(13),
)
def test_a_fault_is_named(task, name, text, message):
    with pytest.raises(UserError, match=message):
        prepare(task({name: text.encode()}))
