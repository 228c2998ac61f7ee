"""The same pictures, stored in all the ordinary ways."""

import gzip
import io
import pickle
import struct
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import digits
from PIL import Image

import landscape as ls
from landscape.gans.data.arrays import read_points
from landscape.gans.data.mixtures import MIXTURES

IMAGES, LABELS = digits(6)
RGB = np.repeat(IMAGES[..., None], 3, -1)


def idx(folder, opener=open, suffix=""):
    Path(folder).mkdir(parents=True)
    for name, array in (("images-idx3", IMAGES), ("labels-idx1", LABELS.astype(np.uint8))):
        with opener(f"{folder}/train-{name}-ubyte{suffix}", "wb") as stream:
            stream.write(
                bytes([0, 0, 8, array.ndim])
                + np.array(array.shape, ">u4").tobytes()
                + array.tobytes()
            )
    return "d"


def pictures(convert, suffix=".png"):
    Path("d/.cache").mkdir(parents=True)
    for index, image in enumerate(IMAGES):
        convert(image).save(f"d/{index}{suffix}")
    for stray in ("d/README.txt", "d/._0.png", "d/Thumbs.db", "d/.cache/0.png"):
        Path(stray).write_text("not a picture")
    return "d"


def deepen(images, bits):
    return np.rint(images * ((2**bits - 1) / 255)).astype(np.uint16)


def npz(**arrays):
    np.savez("d.npz", **arrays)
    return "d.npz"


def npy(array):
    np.save("d.npy", array)
    return "d.npy"


STORES = {
    "bytes": lambda: npy(IMAGES),
    "channels first": lambda: npy(IMAGES[:, None] / 255),
    "channels last, signed": lambda: npy(IMAGES[..., None].astype(np.float32) / 127.5 - 1),
    "floats to 255, big-endian": lambda: npy(IMAGES.astype(">f4")),
    "wide integers": lambda: npy(np.asfortranarray(IMAGES.astype(np.int64))),
    "rgb": lambda: npz(images=RGB, labels=LABELS, classes=np.array(["a", None], dtype=object)),
    "keras": lambda: npz(
        x_test=IMAGES[:2], y_test=LABELS[:2], x_train=IMAGES, y_train=LABELS[:, None]
    ),
    "one-hot": lambda: npz(x=IMAGES, y=np.eye(3)[LABELS]),
    "torchvision": lambda: idx("d/MNIST/raw"),
    "packed idx": lambda: idx("d", gzip.open, ".gz"),
    "grey pictures": lambda: pictures(Image.fromarray),
    "palette": lambda: pictures(lambda image: Image.fromarray(image).convert("P"), ".GIF"),
    "rgba": lambda: pictures(lambda image: Image.fromarray(image).convert("RGBA")),
    "12 bits": lambda: pictures(lambda image: Image.fromarray(deepen(image, 12))),
    "10 bits, tiff": lambda: pictures(lambda image: Image.fromarray(deepen(image, 10)), ".tif"),
    "12 bits, array": lambda: npy(deepen(IMAGES, 12)),
    "8 bits in 16": lambda: pictures(lambda image: Image.fromarray(deepen(image, 8))),
    "16 bits, pgm": lambda: pictures(lambda image: Image.fromarray(deepen(image, 16)), ".pgm"),
    "16 bits": lambda: pictures(lambda image: Image.fromarray(image.astype(np.uint16) * 257)),
}


@pytest.mark.parametrize("store", STORES)
def test_every_store_gives_the_same_pixels(store):
    path = STORES[store]()
    pixels, labels = ls.read_images(path, channels=1)
    assert torch.equal(pixels, torch.tensor(IMAGES)[:, None] / 255)
    assert (labels is not None) == (
        store in ("rgb", "keras", "one-hot", "torchvision", "packed idx")
    )
    assert labels is None or labels.tolist() == LABELS.tolist()
    by_pillow = np.stack(
        [Image.fromarray(image).resize((32, 32), Image.Resampling.BILINEAR) for image in IMAGES]
    )
    assert (
        np.abs(ls.read_images(path, 32, 3).pixels.numpy() * 255 - by_pillow[:, None]).max() < 1.01
    )


def test_subfolders_are_classes_and_sizes_may_differ():
    for name, size in (("cat/a.jpg", (40, 50)), ("dog/a.png", (64, 32)), ("dog/b.png", (9, 9))):
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, "white").save(Path("d", name))
    pixels, labels = ls.read_images("d", 32)
    assert torch.equal(pixels, torch.ones(3, 3, 32, 32))
    assert labels.tolist() == [0, 1, 1]


def test_cifar_through_torchvision(monkeypatch):
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
    rows = np.random.default_rng(0).integers(0, 256, (2, 3072), dtype=np.uint8)
    Path("d/cifar-10-batches-py").mkdir(parents=True)
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "batches.meta"]:
        Path("d/cifar-10-batches-py", name).write_bytes(
            pickle.dumps({"data": rows, "labels": [3, 4], "label_names": []})
        )
    pixels, labels = ls.read_images("d", dataset="cifar10")
    assert torch.equal(pixels[:2].flatten(1), torch.tensor(rows) / 255)
    assert labels.tolist() == [3, 4] * 5


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("torchvision.datasets.MNIST.download", offline)
    with pytest.raises(ls.LandscapeError, match=r"Could not download mnist.*--data"):
        ls.read_images(dataset="mnist")


def broken_picture():
    Path(pictures(Image.fromarray), "3.png").write_bytes(b"\x89PNG")
    return "d"


@pytest.mark.parametrize(
    ("store", "message"),
    [
        (lambda: "absent", "no data at absent"),
        (lambda: ".", "no images"),
        (lambda: npy(IMAGES[:0]), "no image data"),
        (lambda: npy(IMAGES.reshape(6, -1)), r"shape \(6, 784\)"),
        (lambda: npy(np.zeros((6, 3, 8, 3))), "mistaken"),
        (lambda: npy((IMAGES / 255 - 0.13) / 0.3), "run from -0.43"),
        (lambda: npy(IMAGES * np.nan), "NaN"),
        (lambda: npz(real=IMAGES, fake=IMAGES), "which array"),
        (lambda: npz(x=IMAGES, y=LABELS[:2]), "6 samples"),
        (lambda: npy(np.zeros((32, 32, 500), np.uint8)), r"500 of 32×32.*transpose"),
        (lambda: npy(np.zeros((28, 28, 10), np.uint8)), "10 of 28×28"),
        (lambda: npy(np.zeros((24, 16, 500), np.uint8)), "500 of 24×16"),
        (lambda: npy(np.zeros((24, 16, 3), np.uint8)), "3 of 24×16"),
        (lambda: npy(np.array([{}], dtype=object)), "no array of numbers"),
        (broken_picture, r"3\.png"),
    ],
)
def test_unclear_data_is_named(store, message):
    with pytest.raises(ls.LandscapeError, match=message):
        ls.read_images(store())


@pytest.mark.parametrize(("name", "modes"), [("mog", 2), ("ring", 8), ("grid", 25)])
def test_modes_covered(name, modes):
    mixture = MIXTURES[name]
    assert mixture.modes_covered(mixture.sample(3000, 0)) == modes
    assert mixture.modes_covered(torch.tensor(mixture.centres[:1] * 3000)) == 1


@pytest.mark.parametrize("shape", [(32, 32, 32), (500, 24, 16), (6, 16, 24), (32, 1, 32, 500)])
def test_clear_shapes_count_images_first(shape):
    pixels = ls.read_images(npy(np.zeros(shape, np.uint8))).pixels
    assert pixels.shape == (shape[0], 1, *shape[-2:])


def test_deep_pictures_share_one_scale():
    Path("d").mkdir()
    for name, value in (("bright", 4095), ("dark", 819)):
        Image.fromarray(np.full((4, 4), value, np.uint16)).save(f"d/{name}.png")
    assert ls.read_images("d").pixels[:, 0, 0, 0].tolist() == pytest.approx([1, 0.2])


def colour_png(value):
    """One pixel of 16-bit RGB, which Pillow can read but not write."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(struct.pack(">BHHH", 0, value, value, value)),
        b"IEND",
    ]
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in chunks:
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content


def test_12_bit_colour_is_refused_and_16_bit_colour_is_read():
    Path("a.png").write_bytes(colour_png(4095))
    with pytest.raises(ls.LandscapeError, match="nearly black"):
        ls.read_images(".")
    Path("a.png").write_bytes(colour_png(65535))
    assert ls.read_images(".").pixels.min() == 1


def class_folders(folders):
    for folder in folders.split():
        Path("d", folder).mkdir(parents=True)
        Image.new("L", (4, 4)).save(Path("d", folder, "a.png"))
    return "d"


@pytest.mark.parametrize(
    ("folders", "count", "labels"),
    [
        ("bus car train", 3, [0, 1, 2]),
        ("train test", 1, None),
        ("Train Validation", 1, None),
        ("train/bus train/train test/bus test/train", 2, [0, 1]),
        ("train/bus train/car holdout/bus samples", 2, [0, 1]),
        ("train/7 train/10 val/7 logs/run", 2, [10, 7]),
    ],
)
def test_train_is_a_split_or_a_class(folders, count, labels):
    images = ls.read_images(class_folders(folders))
    assert len(images.pixels) == count
    assert images.labels is None if labels is None else images.labels.tolist() == labels


@pytest.mark.parametrize("folders", ["bus train test", "bus/red train/steam"])
def test_train_that_could_be_either_is_refused(folders):
    with pytest.raises(ls.LandscapeError, match="training split or a class beside bus"):
        ls.read_images(class_folders(folders))


def test_linked_class_folders_are_followed_but_not_in_circles():
    class_folders("data/bus elsewhere")
    Path("d/data/car").symlink_to("../elsewhere")
    Path("d/data/bus/back").symlink_to("..")
    assert ls.read_images("d/data").labels.tolist() == [0, 1]
    Path("d/data/van").symlink_to("../unmounted")
    with pytest.raises(ls.LandscapeError, match="van is a link to nothing"):
        ls.read_images("d/data")


def damaged_copies(content):
    """The content cut short, and with a changed byte, at some forty places each."""
    for position in range(0, len(content), len(content) // 40):
        yield content[:position]
        changed = bytearray(content)
        changed[position] ^= 0x55
        yield bytes(changed)


@pytest.mark.parametrize("kind", ["npz", "compressed npz", "png"])
def test_damage_is_named_or_harmless(kind):
    if kind == "png":
        source, file = ".", Path("d.png")
        Image.fromarray(IMAGES[0]).save(file)
    else:
        source = file = Path("d.npz")
        (np.savez if kind == "npz" else np.savez_compressed)(file, x=IMAGES[:1, :8, :8])
    expected = ls.read_images(source).pixels
    messages = []
    for content in damaged_copies(file.read_bytes()):
        file.write_bytes(content)
        try:
            assert torch.equal(ls.read_images(source).pixels, expected)
        except ls.LandscapeError as error:
            messages.append(str(error))
    assert len(messages) > 40
    assert all(file.name in message for message in messages)


@pytest.mark.parametrize("read", [ls.read_images, read_points])
def test_a_header_that_claims_30_terabytes(read):
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (30 * 10**6, 1000, 1000)}
    np.lib.format.write_array_header_1_0(header, fields)
    Path("d.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("d.npz", "w") as archive:
        archive.write("d.npy")
    for name in ("d.npy", "d.npz"):
        with pytest.raises(ls.LandscapeError, match="claims 30,000,000,000,000 bytes"):
            read(Path(name))


@pytest.mark.parametrize("store", ["bytes", "grey pictures"])
def test_data_beyond_the_machines_memory_is_refused(store, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10_000))
    with pytest.raises(ls.LandscapeError, match="the limit is this machine's memory"):
        ls.read_images(STORES[store]())


def test_points():
    assert read_points(Path(npy(np.arange(3)))).tolist() == [[0], [1], [2]]
    for bad in (np.nan, 1e300):
        with pytest.raises(ls.LandscapeError, match="finite points"):
            read_points(Path(npy(np.array([[0, bad]]))))
