"""Recognising a file's format and reading the object in it. No code from the file runs."""

import io
import struct
import zipfile
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch

from landscape.errors import CheckpointError, cause
from landscape.loading import unpickle

_ZIP_MAGIC = b"PK\x03\x04"
# A zip file starts with its first member's header: 26 bytes, two lengths, then the name.
_ZIP_HEADER = struct.Struct("<26xHH")
# torch.save starts its archive with the first of these members, and early versions with the second.
_FIRST_MEMBERS = (b"/data.pkl", b"/version")
_PICKLE_MAGIC = b"\x80"  # protocol 2 and later
_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_HEAD_SIZE = 512  # enough for a zip header whose member is named after the longest file name
_CHECKSUM_CHUNK = 2**20  # bytes held at a time while a member is checked


class Format(Enum):
    TORCH_ZIP = auto()
    OTHER_ZIP = auto()  # an .npz file or a spreadsheet, or a checkpoint that was packed again
    TORCH_LEGACY = auto()
    SAFETENSORS = auto()
    PICKLE = auto()


class Saved(NamedTuple):
    """The object in a file, and whether its tensors are still backed by that file."""

    root: object
    mapped: bool


def file_format(path: Path) -> Format | None:
    """The format, going by the first bytes, since checkpoints have any extension or none."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_SIZE)
    if head.startswith(_ZIP_MAGIC) and len(head) >= _ZIP_HEADER.size:
        name_length, _ = _ZIP_HEADER.unpack_from(head)
        first_member = head[_ZIP_HEADER.size :][:name_length]
        return Format.TORCH_ZIP if first_member.endswith(_FIRST_MEMBERS) else Format.OTHER_ZIP
    # safetensors starts with the length of a JSON header, in eight bytes.
    if head[8:9] == b"{" and int.from_bytes(head[:8], "little") < path.stat().st_size:
        return Format.SAFETENSORS
    if head.startswith(_PICKLE_MAGIC):
        # The legacy format starts with a pickle of its magic number, well within 32 bytes.
        return Format.TORCH_LEGACY if _LEGACY_MAGIC in head[:32] else Format.PICKLE
    return None


def read_object(path: Path, mmap: bool) -> Saved:
    """The object saved in a file. With `mmap`, tensors are mapped where the format allows it."""
    if not path.is_file():
        raise CheckpointError(f"There is no file {path}.")
    try:
        return _read_by_format(path, mmap)
    except CheckpointError:
        raise
    except Exception as error:  # damaged files raise nearly anything
        raise CheckpointError(
            f"Cannot read {path}; it may be damaged or cut short ({cause(error)})."
        ) from error


def _read_by_format(path: Path, mmap: bool) -> Saved:
    match file_format(path):
        case Format.TORCH_ZIP | Format.OTHER_ZIP:
            return _read_zip(path, mmap)
        case Format.SAFETENSORS:
            return _read_safetensors(path, mmap)
        case Format.TORCH_LEGACY:
            with _StreamWithoutDescriptor(io.FileIO(path)) as stream:
                return Saved(unpickle.load_torch(stream), mapped=False)
        case Format.PICKLE:
            with path.open("rb") as pickled:
                return Saved(unpickle.load(pickled), mapped=False)
    raise _not_a_checkpoint(path)


def _not_a_checkpoint(path: Path) -> CheckpointError:
    return CheckpointError(
        f"{path} is not a torch.save, safetensors or pickle file. It may be empty, compressed, "
        "or a Git LFS pointer or web page that stands in for a download."
    )


class _StreamWithoutDescriptor(io.BufferedReader):
    """Given a real file in the legacy format, torch would first try to unpack it as a tar."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def _read_safetensors(path: Path, mmap: bool) -> Saved:
    tensors = safetensors.torch.load_file(path)
    if not mmap:
        tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    return Saved(tensors, mapped=mmap)


def _read_zip(path: Path, mmap: bool) -> Saved:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        names = [member.filename.lower() for member in members]
        if any(name.endswith("/constants.pkl") for name in names):
            raise CheckpointError(
                f"{path} is a TorchScript program, and opening it would run its code. "
                "If you trust it, convert it: "
                f"torch.save(torch.jit.load({str(path)!r}).state_dict(), 'weights.pt')"
            )
        if not any(name.endswith("/data.pkl") for name in names):
            raise _not_a_checkpoint(path)
        _verify_checksums(archive)
    # torch would map compressed members as if they were raw numbers, and it hands any path with
    # the suffix .safetensors to that library.
    is_raw = all(member.compress_type == zipfile.ZIP_STORED for member in members)
    if mmap and is_raw and path.suffix != ".safetensors":
        return Saved(unpickle.load_torch(path, mmap=True), mapped=True)
    with path.open("rb") as stream:
        return Saved(unpickle.load_torch(stream), mapped=False)


def _verify_checksums(archive: zipfile.ZipFile) -> None:
    """torch.load does not look at them. zipfile raises when it reaches a wrong member's end."""
    members = archive.infolist()
    if not any(member.CRC for member in members):
        return  # saved after torch.serialization.set_crc32_options(False)
    for member in members:
        with archive.open(member) as stream:
            while stream.read(_CHECKSUM_CHUNK):
                pass
