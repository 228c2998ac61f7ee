"""Writing loses nothing."""

import csv
from pathlib import Path

import numpy as np
import pytest

import landscape as ls
from landscape.files import OutputFolder, csv_bytes


def test_only_files_that_are_as_they_were_written_are_replaced():
    Path("theirs.png").write_bytes(b"theirs")
    folder = OutputFolder(".")
    folder.write("ours.png", b"first"), folder.write("ours.png", b"second")
    folder.write("edited.csv", b"1"), Path("edited.csv").write_bytes(b"2")
    for name in ("theirs.png", "edited.csv"):
        with pytest.raises(ls.LandscapeError, match=name):
            OutputFolder(".").write_all({"ours.png": b"third", name: b"lost"})
    contents = [Path(name).read_bytes() for name in ("theirs.png", "ours.png", "edited.csv")]
    assert contents == [b"theirs", b"second", b"2"]


def test_tables_keep_numbers_as_numbers_and_text_as_text():
    text = csv_bytes([{"name": "-x", "value": -1.5, "gap": np.nan}]).decode()
    assert list(csv.DictReader(text.splitlines())) == [{"name": "'-x", "value": "-1.5", "gap": ""}]
