"""The same pictures, stored in all the ordinary ways."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import digits
from PIL import Image

import landscape as ls
from landscape.gans.data.mixtures import MIXTURES

IMAGES, LABELS = digits(6)
RGB = np.repeat(IMAGES[..., None], 3, -1)


def idx(folder, opener=open, suffix=""):
    Path(folder).mkdir(parents=True)
    for name, array in (("images-idx3", IMAGES), ("labels-idx1", LABELS.astype(np.uint8))):
        with opener(f"{folder}/train-{name}-ubyte{suffix}", "wb") as stream:
            stream.write(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes())
    return "d"


def pictures(convert, suffix=".png"):
    Path("d/.cache").mkdir(parents=True)
    for index, image in enumerate(IMAGES):
        convert(image).save(f"d/{index}{suffix}")
    for stray in ("d/README.txt", "d/._0.png", "d/Thumbs.db", "d/.cache/0.png"):
        Path(stray).write_text("not a picture")
    return "d"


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
    "keras": lambda: npz(x_test=IMAGES[:2], y_test=LABELS[:2], x_train=IMAGES, y_train=LABELS[:, None]),
    "one-hot": lambda: npz(x=IMAGES, y=np.eye(3)[LABELS]),
    "torchvision": lambda: idx("d/MNIST/raw"),
    "packed idx": lambda: idx("d", gzip.open, ".gz"),
    "grey pictures": lambda: pictures(Image.fromarray),
    "palette": lambda: pictures(lambda image: Image.fromarray(image).convert("P"), ".GIF"),
    "rgba": lambda: pictures(lambda image: Image.fromarray(image).convert("RGBA")),
    "16 bits": lambda: pictures(lambda image: Image.fromarray(image.astype(np.uint16) * 257)),
}


@pytest.mark.parametrize("store", STORES)
def test_every_store_gives_the_same_pixels(store):
    path = STORES[store]()
    pixels, labels = ls.read_images(path, channels=1)
    assert torch.equal(pixels, torch.tensor(IMAGES)[:, None] / 255)
    assert (labels is not None) == (store in ("rgb", "keras", "one-hot", "torchvision", "packed idx"))
    assert labels is None or labels.tolist() == LABELS.tolist()
    by_pillow = np.stack([Image.fromarray(image).resize((32, 32), Image.Resampling.BILINEAR) for image in IMAGES])
    assert np.abs(ls.read_images(path, 32, 3).pixels.numpy() * 255 - by_pillow[:, None]).max() < 1.01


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
