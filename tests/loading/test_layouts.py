"""Checkpoints in the layouts that well-known projects save, written from small networks."""

import numpy as np
import pytest
import torch
from helpers import ROOT, mlp, parameter, small_gan
from hypothesis import given
from hypothesis import strategies as st
from saved_files import CLUTTER, Saved, assert_holds, network, prefixed, stepped_adam, write
from torch import nn
from torch.nn.utils import parametrizations

import landscape as ls

LAYOUTS = {
    "dcgan example": lambda s: {
        "netG_epoch_10.pth": s.g,
        "netD_epoch_10.pth": s.d,
        "netG_epoch_9.pth": s.ema,
    },
    "landscape paper": lambda s: {
        "c.pth": {"state_gen": s.g, "state_dis": s.d, "state_gen_avg": s.ema}
    },
    "lightning": lambda s: {
        "epoch=3-step=40.ckpt": {
            "state_dict": prefixed("generator.", s.g)
            | prefixed("discriminator.", s.d)
            | {"metric.sum": torch.ones(1)},
            "optimizer_states": [s.g_optim, s.d_optim],
            "hyper_parameters": CLUTTER,
        }
    },
    "studiogan": lambda s: {
        "model=G-current-weights-step=20.pth": {"state_dict": s.g, "optimizer": s.g_optim},
        "model=G_ema-current-weights-step=20.pth": {"state_dict": s.ema},
        "model=D-current-weights-step=20.pth": {
            "state_dict": s.d,
            "optimizer": s.d_optim,
            "fid": np.float64(3),
        },
    },
    "stylegan2": lambda s: {
        "000100.pt": {
            "g_ema": s.ema,
            "g": s.g,
            "d": s.d,
            "g_optim": s.g_optim,
            "d_optim": s.d_optim,
        }
        | CLUTTER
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
    "folder per step": lambda s: {
        "checkpoint-9/a.pt": [s.ema, s.d],
        "checkpoint-10/a.pt": [s.g, s.d],
    },
    "whole modules": lambda s: {"both.pt": (s.G, s.D)},
    "no counter": lambda s: {
        "old.pt": [{k: v for k, v in own.items() if "tracked" not in k} for own in (s.g, s.d)]
    },
    "weight averaging": lambda s: {
        "last.ckpt": {
            "state_dict": prefixed("generator.", s.ema) | prefixed("discriminator.", s.d),
            "current_model_state": prefixed("generator.", s.g) | prefixed("discriminator.", s.d),
            "averaging_state": {"n_averaged": torch.tensor(7)},
        }
    },
    "folder per network": lambda s: {
        "generator/model.safetensors": s.g,
        "generator_ema/model.safetensors": s.ema,
        "discriminator/model.safetensors": s.d,
    },
    "folder per step and network": lambda s: {
        "checkpoint-9/generator/model.safetensors": s.ema,
        "checkpoint-10/generator/model.safetensors": s.g,
        "checkpoint-10/generator_ema/model.safetensors": s.ema,
        "checkpoint-10/discriminator/model.safetensors": s.d,
    },
    "series per network": lambda s: {
        "generator/9.pt": s.ema,
        "generator/10.pt": s.g,
        "generator_ema/10.pt": s.ema,
        "discriminator/10.pt": s.d,
    },
    "pretrained network": lambda s: {"G.pt": s.g, "D.pt": s.d, "vgg19.pth": mlp(9, 9).state_dict()},
    "stray numbered file": lambda s: {"G.pt": s.g, "D.pt": s.d, "losses_100.pt": torch.ones(3)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, saved, game):
    path = write(LAYOUTS[layout](saved))
    found = ls.load(game, path)
    assert_holds(found, saved.g, saved.d)
    assert any(file["groups"] for file in ls.inspect(path))
    if layout in ("lightning", "studiogan", "stylegan2", "gan stability", "accelerate"):
        for name, state in (("generator", saved.g), ("discriminator", saved.d)):
            torch.testing.assert_close(
                found.optimizers[name]["state"]["3.bias"]["exp_avg"], 0.1 * state["3.bias"]
            )


@pytest.mark.parametrize(
    "layout",
    [
        "landscape paper",
        "studiogan",
        "stylegan2",
        "weight averaging",
        "folder per network",
        "folder per step and network",
        "series per network",
    ],
)
def test_averaged_weights_on_request(layout, saved, game):
    assert_holds(ls.load(game, write(LAYOUTS[layout](saved)), averaged=True), saved.ema, saved.d)


def test_hifi_gan_with_two_discriminators_in_the_other_order():
    generator, mpd, msd = mlp(3, 4), mlp(4, 2, 1), mlp(4, 3, 1)
    both = {
        "mpd": mpd.state_dict(),
        "msd": msd.state_dict(),
        "optim_d": stepped_adam(msd, mpd),
        "steps": 5000,
    }
    path = write({"g_00005000": {"generator": generator.state_dict()}, "do_00005000": both})
    found = ls.load(
        ls.Game({"generator": mlp(3, 4), "discriminator": [mlp(4, 2, 1), mlp(4, 3, 1)]}, dict), path
    )
    assert found.step == 5000
    assert torch.equal(found.weights["discriminator"]["1.0.weight"], msd[0].weight)
    torch.testing.assert_close(
        found.optimizers["discriminator"]["state"]["0.2.weight"]["exp_avg"],
        0.1 * mpd[2].weight.data,
    )


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
@pytest.mark.parametrize(
    "styles",
    [
        (nn.utils.spectral_norm, parametrizations.spectral_norm),
        (nn.utils.weight_norm, parametrizations.weight_norm),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_both_key_styles_of_reparametrised_layers(styles, order):
    theirs, ours = (
        small_gan(nn.Sequential(wrap(nn.Linear(4, 6)), nn.Tanh(), nn.Linear(6, 1)))
        for wrap in styles[::order]
    )
    path = write({"c.pt": [theirs.generator.state_dict(), theirs.discriminator.state_dict()]})
    torch.testing.assert_close(ls.field(ours, path), ls.field(theirs))


@given(
    st.lists(
        st.sampled_from(["model", "module", "_orig_mod", "nets", "0", "state_dict"]), max_size=4
    ),
    st.booleans(),
)
def test_any_nesting(keys, flat):
    saved, game = (
        Saved(),
        ls.Game({"generator": network(3, 4), "discriminator": network(4, 1)}, dict),
    )
    content = prefixed("a.", saved.g) | prefixed("b.", saved.d)
    for key in keys:
        content = prefixed(f"{key}.", content) if flat else {key: content}
    assert_holds(ls.load(game, content), saved.g, saved.d)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda s: {"c.pt": {"g": s.g}}, r"fit 'discriminator'.*Found: in/c\.pt:g"),
        (
            lambda s: {"c.pt": {"generator": s.g, "best_generator": s.ema, "d": s.d}},
            r"Several.*:generator.*:best_gen",
        ),
        (lambda s: {"c.pt": {"g_ema": s.ema, "d": s.d}}, "averaged=True"),
        (lambda s: {"c.pt": {"g": dict(list(s.g.items())[:-1]), "d": s.d}}, r"lacks 3\.bias"),
        (
            lambda s: {"c.pt": {"g": s.g | {"5.weight": torch.ones(4, 4)}, "d": s.d}},
            r"also has 5\.weight",
        ),
        (
            lambda s: {"c.pt": {"g": s.g | {"0.noise_strength": torch.ones(())}, "d": s.d}},
            "also has 0.noise",
        ),
        (
            lambda s: {"c.pt": {"g": network(7, 4).state_dict(), "d": s.d}},
            r"\(5, 7\) in the file and \(5, 3\) here",
        ),
        (
            lambda s: {"c.pt": {"g": s.g | {"0.bias": torch.full((5,), torch.nan)}, "d": s.d}},
            r"generator\.0\.bias has NaN",
        ),
        (lambda s: {"G_9.pt": s.g, "D_9.pt": s.d, "G_10.pt": s.g}, r"G_10\.pt fit 'discriminator'"),
        (lambda s: {"c.pt": {"format": "gan-landscape/checkpoint", "version": 3}}, "version 3"),
    ],
)
def test_nothing_is_guessed(files, message, saved, game):
    with pytest.raises(ls.LandscapeError, match=message):
        ls.load(game, write(files(saved)))


def test_the_user_can_name_a_file_and_key(saved, game):
    path = write({"c.pt": {"old": saved.ema, "new": {"g": saved.g}, "d": saved.d}})
    for source in (
        {"generator": f"{path}:new.g", "discriminator": path},
        [path, {"generator": (path, "new")}],
    ):
        assert_holds(ls.load(game, source), saved.g, saved.d)
    with pytest.raises(ls.CheckpointError, match=r"c\.pt:newer"):
        ls.load(game, [path, {"generator": (path, "newer")}])
    with pytest.raises(ls.LandscapeError, match="Unknown player 'G'"):
        ls.load(game, {"G": path})


def test_bare_parameters_and_saved_snapshots():
    game = ls.Game({"theta": parameter(1), "psi": [parameter(2), parameter(3, 4)]}, dict)
    game.snapshot().save("own.pt")
    torch.testing.assert_close(ls.load(game, "own.pt").weights, game.snapshot().weights)
    other = {"theta": torch.tensor([5.0]), "psi": [torch.tensor([6.0]), torch.tensor([7.0, 8])]}
    found = ls.load(game, write({"c.pt": other})).weights
    assert [t.tolist() for own in found.values() for t in own.values()] == [[5], [6], [7, 8]]


def test_a_layer_that_is_really_called_module():
    def build():
        outer = nn.Linear(2, 2)
        outer.module = nn.Linear(2, 3)
        return outer

    saved, game = build(), ls.Game({"x": build()}, dict)
    assert torch.equal(
        game.flatten(ls.load(game, {"net": saved.state_dict()})),
        nn.utils.parameters_to_vector(saved.parameters()),
    )


def test_inspect_marks_lightnings_average(saved):
    (file,) = ls.inspect(write(LAYOUTS["weight averaging"](saved)))
    averaged = [group["key"] for group in file["groups"] if group["averaged"]]
    assert averaged == ["state_dict.generator", "state_dict.discriminator", "averaging_state"]


def test_a_run_of_the_first_release_opens_whole():
    run = ls.Run(ROOT / "tests/released/v1/run")
    game = run.game(samples=8)
    stored = torch.load(run.checkpoint(4), weights_only=True)
    found = ls.load(game, run)
    assert found.step == 4
    torch.testing.assert_close(found.weights, stored["weights"], rtol=0, atol=0)
    for player, own in stored["optimizers"].items():
        assert found.optimizers[player]["options"] == own["options"]
        assert found.optimizers[player]["groups"] == {}
        torch.testing.assert_close(found.optimizers[player]["state"], own["state"])
    average = ls.load(game, run, averaged="uniform")
    torch.testing.assert_close(average.weights, stored["averages"]["uniform"], rtol=0, atol=0)
