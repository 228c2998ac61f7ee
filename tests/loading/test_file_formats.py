"""Files of each format, whole and damaged. No code from any of them runs."""

import pickle
import sys
import time
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from saved_files import CLUTTER, assert_holds, write
from torch import nn

import landscape as ls
from landscape.loading.formats import read_object


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [False, True])
def test_old_formats_with_cuda_tags_and_half_precision(zipped, protocol, saved, game, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        content = [saved.G.half(), saved.D.bfloat16().state_dict(), CLUTTER]
        torch.save(content, "old", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_holds(ls.load(game, "old"), saved.G.float().state_dict(), saved.D.float().state_dict())


class Touch:
    def __reduce__(self):
        return Path("ran").touch, ()


class Persistent:
    """A module as NVIDIA's code pickles it: source to execute, and the state."""

    def __init__(self, module):
        children = {name: Persistent(child) for name, child in module.named_children()}
        self.meta = {
            "module_src": "open('ran', 'w')",
            "state": vars(module) | {"_modules": children},
        }

    def __reduce__(self):
        return exec, (self.meta,)


def test_no_code_from_a_file_runs(saved, game):
    torch.save([saved.g, saved.d, Touch()], "zip.pt")
    content = {"G": Persistent(saved.G), "D": Persistent(saved.D), "G_ema": saved.ema, "x": Touch()}
    Path("network-snapshot.pkl").write_bytes(pickle.dumps(content))
    for path in ("zip.pt", "network-snapshot.pkl"):
        assert_holds(ls.load(game, path), saved.g, saved.d)
    assert not Path("ran").exists()


def test_a_module_whose_class_cannot_be_imported(saved, game, monkeypatch):
    with monkeypatch.context() as patch:
        kind = type("Theirs", (nn.Sequential,), {"__module__": "their_script"})
        patch.setitem(sys.modules, "their_script", types.SimpleNamespace(Theirs=kind))
        torch.save(kind(*saved.D), "D.pth")
    assert_holds(ls.load(game, {"generator": saved.g, "discriminator": "D.pth"}), saved.g, saved.d)


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_torchscript_is_refused_with_the_conversion(game):
    torch.jit.save(torch.jit.script(nn.Linear(2, 2)), "script.pt")
    with pytest.raises(ls.CheckpointError, match=r"TorchScript.*torch\.jit\.load"):
        ls.load(game, "script.pt")


@pytest.mark.parametrize("keep", [0, 1, 30, 0.5])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_damaged_file_is_named(keep, zipped, saved, game):
    torch.save([saved.g, saved.d], "cut.pt", _use_new_zipfile_serialization=zipped)
    content = Path("cut.pt").read_bytes()
    Path("cut.pt").write_bytes(content[: int(keep * len(content)) if keep < 1 else keep])
    with pytest.raises(ls.CheckpointError, match=r"cut\.pt"):
        ls.load(game, "cut.pt")


def test_a_wrong_checksum_is_refused(saved, game):
    path = write({"c.pt": [saved.g, saved.d]})
    content = bytearray(path.read_bytes())
    content[content.index(saved.d["3.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ls.CheckpointError, match=r"c\.pt.*damaged.*CRC"):
        ls.load(game, path)


def test_a_file_saved_without_checksums_opens(saved, game):
    torch.serialization.set_crc32_options(False)
    try:
        path = write({"c.pt": [saved.g, saved.d]})
    finally:
        torch.serialization.set_crc32_options(True)
    assert_holds(ls.load(game, path), saved.g, saved.d)


def test_an_archive_that_was_compressed_again_is_not_mapped_as_raw_numbers(saved, game):
    with (
        zipfile.ZipFile(write({"c.pt": [saved.g, saved.d]})) as plain,
        zipfile.ZipFile("packed.pt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    assert_holds(ls.load(game, "packed.pt"), saved.g, saved.d)


@pytest.mark.parametrize("name", ["c.safetensors", "c.npz", "c"])
def test_the_suffix_does_not_decide_the_format(name, saved, game):
    torch.save([saved.g, saved.d], name)
    assert_holds(ls.load(game, name), saved.g, saved.d)
    assert_holds(ls.load(game, "."), saved.g, saved.d)


def test_an_npz_file_is_not_called_damaged(game):
    np.savez("samples.npz", np.ones(3))
    with pytest.raises(ls.CheckpointError, match=r"not a torch\.save"):
        ls.load(game, "samples.npz")


def test_deep_nesting_is_refused_quickly(game):
    depth = 100_000
    nested = pickle.EMPTY_LIST * depth + pickle.APPEND * (depth - 1)
    Path("deep.pkl").write_bytes(pickle.PROTO + b"\x02" + nested + pickle.STOP)
    start = time.process_time()
    for source in ("deep.pkl", {"a." * depth + "weight": torch.ones(1)}):
        with pytest.raises(ls.CheckpointError, match="more than 200 levels deep"):
            ls.load(game, source)
    assert time.process_time() - start < 2


def test_too_many_entries_are_refused(game, monkeypatch):
    monkeypatch.setattr("landscape.loading.contents.MAX_ENTRIES", 1000)
    doubling = []
    for _ in range(40):
        doubling = [doubling, doubling]
    with pytest.raises(ls.CheckpointError, match="more than 1,000 entries"):
        ls.load(game, write({"c.pt": doubling}))


def test_an_object_that_holds_itself(saved, game):
    content = {"g": saved.g, "d": saved.d}
    content["trainer"] = content
    assert_holds(ls.load(game, write({"c.pt": content})), saved.g, saved.d)


@pytest.mark.parametrize("protocol", [2, 4])
def test_numpy_scalars_come_back_as_numbers(protocol):
    values = [np.float64(0.25), np.float32(0.5), np.int64(-3), np.uint8(200), np.bool_(True)]
    torch.save(values, "c.pt", pickle_protocol=protocol)
    found = read_object(Path("c.pt"), mmap=False).root
    assert found == [0.25, 0.5, -3, 200, True]
    assert [type(value) for value in found] == [float, float, int, int, bool]
