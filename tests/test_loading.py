"""Checkpoints in the layouts that well-known projects save, written here from small networks."""

import argparse
import collections
import enum
import pickle
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import mlp, parameter, small_gan
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations

import landscape as ls

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, outputs))


def stepped_adam(*modules):
    optimizer = torch.optim.Adam([p for module in modules for p in module.parameters()], lr=0.0)
    for p in optimizer.param_groups[0]["params"]:
        p.grad = p.detach().clone()
    optimizer.step()
    return optimizer.state_dict()


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


class Saved:
    """A trained pair, and an average of its generator. G and D have identical key names."""

    def __init__(self):
        self.G, self.D, self.ema = network(3, 4), network(4, 1), network(3, 4).state_dict()
        self.g, self.d = self.G.state_dict(), self.D.state_dict()
        self.g_optim, self.d_optim = stepped_adam(self.G), stepped_adam(self.D)


def write(files):
    for name, content in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        save = safetensors.torch.save_file if name.endswith(".safetensors") else torch.save
        save(content, Path("in", name))
    return Path("in", *files) if len(files) == 1 else Path("in")


class Colour(enum.Enum):
    RED = 1


class Options(dict):
    pass


CLUTTER = {
    "args": argparse.Namespace(lr=1e-3, out=Path("runs")),
    "numbers": [np.float64(1), np.int32(2), np.arange(3), {1, 2}, b"bytes", range(3), torch.Size([2]), torch.float16],
    "objects": [Options(a=1), collections.defaultdict(list, a=[1]), collections.deque([1]), {Colour.RED: 1}],
    "torch": [
        torch.__version__,
        torch.device("cpu"),
        torch.get_rng_state(),
        torch.eye(2).to_sparse(),
        torch.ones(2).to(torch.uint16),
    ],
}

LAYOUTS = {
    "dcgan example": lambda s: {"netG_epoch_10.pth": s.g, "netD_epoch_10.pth": s.d, "netG_epoch_9.pth": s.ema},
    "landscape paper": lambda s: {"c.pth": {"state_gen": s.g, "state_dis": s.d, "state_gen_avg": s.ema}},
    "lightning": lambda s: {
        "epoch=3-step=40.ckpt": {
            "state_dict": prefixed("generator.", s.g) | prefixed("discriminator.", s.d) | {"metric.sum": torch.ones(1)},
            "optimizer_states": [s.g_optim, s.d_optim],
            "hyper_parameters": CLUTTER,
        }
    },
    "studiogan": lambda s: {
        "model=G-current-weights-step=20.pth": {"state_dict": s.g, "optimizer": s.g_optim},
        "model=G_ema-current-weights-step=20.pth": {"state_dict": s.ema},
        "model=D-current-weights-step=20.pth": {"state_dict": s.d, "optimizer": s.d_optim, "fid": np.float64(3)},
    },
    "stylegan2": lambda s: {
        "000100.pt": {"g_ema": s.ema, "g": s.g, "d": s.d, "g_optim": s.g_optim, "d_optim": s.d_optim} | CLUTTER
    },
    "gan stability": lambda s: {
        "model.pt": {
            "generator": prefixed("module.", s.g),
            "discriminator": prefixed("module._orig_mod.module.", s.d),
            "g_optimizer": s.g_optim,
            "d_optimizer": s.d_optim,
        }
    },
    "accelerate": lambda s: {
        "model.safetensors": s.g,
        "model_1.safetensors": s.d,
        "optimizer.bin": s.g_optim,
        "optimizer_1.bin": s.d_optim,
        "random_states_0.pkl": CLUTTER,
    },
    "folder per step": lambda s: {"checkpoint-9/a.pt": [s.ema, s.d], "checkpoint-10/a.pt": [s.g, s.d]},
    "whole modules": lambda s: {"both.pt": (s.G, s.D)},
    "no counter": lambda s: {"old.pt": [{k: v for k, v in own.items() if "tracked" not in k} for own in (s.g, s.d)]},
    "stray numbered file": lambda s: {"G.pt": s.g, "D.pt": s.d, "losses_100.pt": torch.ones(3)},
}


@pytest.fixture
def saved():
    return Saved()


@pytest.fixture
def game():
    return ls.gan(network(3, 4), network(4, 1), torch.randn(8, 4), latent=3)


def assert_holds(checkpoint, generator, discriminator):
    torch.testing.assert_close(
        checkpoint.weights, {"generator": generator, "discriminator": discriminator}, rtol=0, atol=0
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, saved, game):
    path = write(LAYOUTS[layout](saved))
    found = ls.load(game, path)
    assert_holds(found, saved.g, saved.d)
    assert any(file["groups"] for file in ls.inspect(path))
    if layout in ("lightning", "studiogan", "stylegan2", "gan stability", "accelerate"):
        for name, state in (("generator", saved.g), ("discriminator", saved.d)):
            torch.testing.assert_close(found.optimizers[name]["state"]["3.bias"]["exp_avg"], 0.1 * state["3.bias"])


@pytest.mark.parametrize("layout", ["landscape paper", "studiogan", "stylegan2"])
def test_averaged_weights_on_request(layout, saved, game):
    assert_holds(ls.load(game, write(LAYOUTS[layout](saved)), averaged=True), saved.ema, saved.d)


def test_hifi_gan_with_two_discriminators_in_the_other_order():
    generator, mpd, msd = mlp(3, 4), mlp(4, 2, 1), mlp(4, 3, 1)
    both = {"mpd": mpd.state_dict(), "msd": msd.state_dict(), "optim_d": stepped_adam(msd, mpd), "steps": 5000}
    path = write({"g_00005000": {"generator": generator.state_dict()}, "do_00005000": both})
    found = ls.load(ls.Game({"generator": mlp(3, 4), "discriminator": [mlp(4, 2, 1), mlp(4, 3, 1)]}, dict), path)
    assert found.step == 5000
    assert torch.equal(found.weights["discriminator"]["1.0.weight"], msd[0].weight)
    torch.testing.assert_close(
        found.optimizers["discriminator"]["state"]["0.2.weight"]["exp_avg"], 0.1 * mpd[2].weight.data
    )


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [False, True])
def test_old_formats_with_cuda_tags_and_half_precision(zipped, protocol, saved, game, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        content = [saved.G.half(), saved.D.bfloat16().state_dict(), CLUTTER]
        torch.save(content, "old", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_holds(ls.load(game, "old"), saved.G.float().state_dict(), saved.D.float().state_dict())


@pytest.mark.parametrize(
    "styles",
    [(nn.utils.spectral_norm, parametrizations.spectral_norm), (nn.utils.weight_norm, parametrizations.weight_norm)],
)
@pytest.mark.parametrize("order", [1, -1])
def test_both_key_styles_of_reparametrised_layers(styles, order):
    theirs, ours = (
        small_gan(nn.Sequential(wrap(nn.Linear(4, 6)), nn.Tanh(), nn.Linear(6, 1))) for wrap in styles[::order]
    )
    path = write({"c.pt": [theirs.generator.state_dict(), theirs.discriminator.state_dict()]})
    torch.testing.assert_close(ls.field(ours, path), ls.field(theirs))


@given(
    st.lists(st.sampled_from(["model", "module", "_orig_mod", "nets", "0", "state_dict"]), max_size=4), st.booleans()
)
def test_any_nesting(keys, flat):
    saved, game = Saved(), ls.Game({"generator": network(3, 4), "discriminator": network(4, 1)}, dict)
    content = prefixed("a.", saved.g) | prefixed("b.", saved.d)
    for key in keys:
        content = prefixed(f"{key}.", content) if flat else {key: content}
    assert_holds(ls.load(game, content), saved.g, saved.d)


class Touch:
    def __reduce__(self):
        return Path("ran").touch, ()


class Persistent:
    """A module as NVIDIA's code pickles it: source to execute, and the state."""

    def __init__(self, module):
        children = {name: Persistent(child) for name, child in module.named_children()}
        self.meta = {"module_src": "open('ran', 'w')", "state": vars(module) | {"_modules": children}}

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


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda s: {"c.pt": {"g": s.g}}, r"fit 'discriminator'.*Found: in/c\.pt:g"),
        (lambda s: {"c.pt": {"generator": s.g, "best_generator": s.ema, "d": s.d}}, r"Several.*:generator.*:best_gen"),
        (lambda s: {"c.pt": {"g_ema": s.ema, "d": s.d}}, "averaged=True"),
        (lambda s: {"c.pt": {"g": dict(list(s.g.items())[:-1]), "d": s.d}}, r"lacks 3\.bias"),
        (lambda s: {"c.pt": {"g": s.g | {"5.weight": torch.ones(4, 4)}, "d": s.d}}, r"also has 5\.weight"),
        (lambda s: {"c.pt": {"g": s.g | {"0.noise_strength": torch.ones(())}, "d": s.d}}, "also has 0.noise"),
        (lambda s: {"c.pt": {"g": network(7, 4).state_dict(), "d": s.d}}, r"\(5, 7\) in the file and \(5, 3\) here"),
        (
            lambda s: {"c.pt": {"g": s.g | {"0.bias": torch.full((5,), torch.nan)}, "d": s.d}},
            r"generator\.0\.bias has NaN",
        ),
        (lambda s: {"G_9.pt": s.g, "D_9.pt": s.d, "G_10.pt": s.g}, r"G_10\.pt fit 'discriminator'"),
        (lambda s: {"c.pt": {"format": "gan-landscape/checkpoint", "version": 2}}, "version 2"),
    ],
)
def test_nothing_is_guessed(files, message, saved, game):
    with pytest.raises(ls.LandscapeError, match=message):
        ls.load(game, write(files(saved)))


def test_the_user_can_name_a_file_and_key(saved, game):
    path = write({"c.pt": {"old": saved.ema, "new": {"g": saved.g}, "d": saved.d}})
    for source in ({"generator": f"{path}:new.g", "discriminator": path}, [path, {"generator": (path, "new")}]):
        assert_holds(ls.load(game, source), saved.g, saved.d)
    with pytest.raises(ls.CheckpointError, match=r"c\.pt:newer"):
        ls.load(game, [path, {"generator": (path, "newer")}])
    with pytest.raises(ls.LandscapeError, match="Unknown player 'G'"):
        ls.load(game, {"G": path})


def test_twins_are_told_apart_by_name_or_not_at_all():
    first, second = mlp(2, 2).state_dict(), mlp(2, 2).state_dict()
    game = ls.Game({"generator": mlp(2, 2), "discriminator": mlp(2, 2)}, dict)
    assert_holds(ls.load(game, write({"netD.pt": second, "netG.pt": first})), first, second)
    for content in ({"a": first, "b": second}, {"netG": first}, first):
        with pytest.raises(ls.CheckpointError):
            ls.load(game, content)


def test_bare_parameters_and_saved_snapshots():
    game = ls.Game({"theta": parameter(1), "psi": [parameter(2), parameter(3, 4)]}, dict)
    game.snapshot().save("own.pt")
    torch.testing.assert_close(ls.load(game, "own.pt").weights, game.snapshot().weights)
    other = {"theta": torch.tensor([5.0]), "psi": [torch.tensor([6.0]), torch.tensor([7.0, 8])]}
    found = ls.load(game, write({"c.pt": other})).weights
    assert [t.tolist() for own in found.values() for t in own.values()] == [[5], [6], [7, 8]]


@pytest.mark.parametrize(
    "pattern", ["netG_epoch_{}.pth", "{}_net_G.pth", "dcgan64_{}_fid3{}.5.pt", "epoch=0-step={}.ckpt", "v2-{}/G.pt"]
)
def test_folders_are_ordered_by_number(pattern):
    write({pattern.format(n, n % 7): torch.ones(1) for n in (10, 9, 100, 0)})
    Path("in/notes_5.txt").write_text("stray")
    assert list(ls.list_checkpoints("in")) == [0, 9, 10, 100]


@pytest.mark.parametrize(
    ("ordered", "strays"),
    [
        ("epoch=1-step=10.ckpt epoch=2-step=20.ckpt", "last.ckpt last-v1.ckpt last-v2.ckpt"),
        ("ck_10.pt ck_200.pt", "mnist_v2_best.pt best_fid_35.pt dcgan64_final.pt ema_300.pt ema_400.pt"),
        ("fid45.2_1000.pt fid30.0_2000.pt fid12_3000.pt", ""),
        ("gan_500.pt gan_1k.pt gan_900k.pt gan_1M.pt", ""),
        ("deep64_G_9.pt deep64_G_20.pt", ""),
        ("niter5_100.pt niter5_200.pt", ""),
        ("G_5epoch_64.pt G_50epoch_64.pt", ""),
        ("epoch_1.0.pt epoch_1.5.pt epoch_10.0.pt", ""),
        ("epoch1_iter900.pt epoch2_iter100.pt", ""),
        ("G/9.pt G/10.pt", ""),
    ],
)
def test_awkward_names_keep_their_order(ordered, strays):
    write(dict.fromkeys([*ordered.split(), *strays.split()], torch.ones(1)))
    assert list(ls.list_checkpoints("in").values()) == [[Path("in", name)] for name in ordered.split()]


def test_a_layer_that_is_really_called_module():
    def build():
        outer = nn.Linear(2, 2)
        outer.module = nn.Linear(2, 3)
        return outer

    saved, game = build(), ls.Game({"x": build()}, dict)
    assert torch.equal(
        game.flatten(ls.load(game, {"net": saved.state_dict()})), nn.utils.parameters_to_vector(saved.parameters())
    )


def test_a_folder_gives_its_first_last_or_numbered_checkpoint(saved, game):
    steps = {2: saved.ema, 9: network(3, 4).state_dict(), 10: saved.g}
    folder = write({f"c{step}.pt": [g, saved.d] for step, g in steps.items()})
    for step, number in (("first", 2), (9, 9), ("last", 10)):
        assert_holds(ls.load(game, folder, step=step), steps[number], saved.d)
    assert ls.path_angle(game, folder, folder, [0]).settings["start_step"] == 2
    with pytest.raises(ls.CheckpointError, match="2, 9, 10"):
        ls.load(game, folder, step=3)
