"""The order of a folder's checkpoints, and that their steps are never mixed."""

from pathlib import Path

import numpy as np
import pytest
import torch
from saved_files import assert_holds, network, write

import landscape as ls


@pytest.mark.parametrize(
    "pattern",
    [
        "netG_epoch_{}.pth",
        "{}_net_G.pth",
        "dcgan64_{}_fid3{}.5.pt",
        "epoch=0-step={}.ckpt",
        "v2-{}/G.pt",
    ],
)
def test_folders_are_ordered_by_number(pattern):
    write({pattern.format(n, n % 7): torch.ones(1) for n in (10, 9, 100, 0)})
    Path("in/notes_5.txt").write_text("stray")
    assert list(ls.list_checkpoints("in")) == [0, 9, 10, 100]


@pytest.mark.parametrize(
    ("ordered", "strays"),
    [
        ("epoch=1-step=10.ckpt epoch=2-step=20.ckpt", "last.ckpt last-v1.ckpt last-v2.ckpt"),
        (
            "ck_10.pt ck_200.pt",
            "mnist_v2_best.pt best_fid_35.pt dcgan64_final.pt ema_300.pt ema_400.pt",
        ),
        ("fid45.2_1000.pt fid30.0_2000.pt fid12_3000.pt", ""),
        ("gan_500.pt gan_1k.pt gan_900k.pt gan_1M.pt", ""),
        ("deep64_G_9.pt deep64_G_20.pt", ""),
        ("niter5_100.pt niter5_200.pt", ""),
        ("G_5epoch_64.pt G_50epoch_64.pt", ""),
        ("epoch_1.0.pt epoch_1.5.pt epoch_10.0.pt", ""),
        ("epoch1_iter900.pt epoch2_iter100.pt", ""),
        ("G/9.pt G/10.pt", ""),
        ("epoch_0_dloss_-9.10.pt epoch_10_dloss_-0.5.pt epoch_30_dloss_0.04.pt", ""),
        ("epoch_10.pt epoch_20.pt epoch_25_final.pt", "best_1.pt best_2.pt noise_64.pt"),
        ("init_epoch_0.pt epoch_10.pt epoch_20.pt", ""),
        ("gan_10.pt gan_20.pt gan_25_final.pt", "final.pt"),
        ("31-01-2024_epoch_9.pt 01-02-2024_epoch_10.pt", ""),
        ("Jan31_step_9.pt Jan31_step_10.pt Feb01_step_11.pt", ""),
        ("step_5_f3a9c1d.pt step_10_0b77e2a.pt step_20_1234567.pt", ""),
        ("f3a9c1d_5.pt 0b77e2a_10.pt a123b45_15.pt 1234567_20.pt", ""),
        ("epoch_1_lr_0.001.pt epoch_2_lr_0.0001.pt epoch_3_lr_1e-05.pt", ""),
        ("gan_1_lr0.001.pt gan_2_lr0.0001.pt gan_3_lr1e-05.pt", ""),
        ("gan_0_dloss_-9.10.pt gan_5_dloss_-1.0.pt gan_30_dloss_0.04.pt", ""),
        ("step_500.pt step_1,000.pt step_20,000.pt step_1,000,000.pt", ""),
        ("step_500000.pt step_1e+06.pt step_1.5e+06.pt step_2e6.pt", ""),
        ("gan_500000.pt gan_900000.pt gan_1e+06.pt", ""),
        ("epoch_1.pth epoch_2.pt epoch_3.pt epoch_4.ckpt", ""),
        ("gan_1.pth gan_2.pt gan_3.pt gan_4.pth.tar", ""),
        ("Epoch2.pt netGEpoch10.pt EPOCH-11.pt", ""),
        ("epoch_-1.pt epoch_0.pt epoch_2.pt", ""),
        ("gan_9_epochs.pt gan_10_epochs.pt", ""),
        ("gan_9_epoch.pt gan_10_epoch.pt", ""),
        ("gan_100epochs_9.pt gan_100epochs_10.pt", "gan_100epochs_best.pt"),
        ("epochs100_epoch_9.pt epochs100_epoch_10.pt", "epochs100_best.pt"),
        ("run_0_steps_900.pt run_0_steps_1000.pt", ""),
        ("gan_64_epoch_9.pt gan_64_epoch_10.pt", "gan_64_epoch_last.pt"),
        ("epoch_1_batch_900.pt epoch_2_batch_100.pt epoch_2_batch_900.pt", ""),
        ("epoch_1_step_100.pt epoch_2_step_200.pt step_250.pt", ""),
        ("gan_20240131_900.pt gan_20240201_1000.pt", ""),
        ("epoch_3_120.5.pt epoch_4_99.1.pt epoch_5_120af7c.pt epoch_6.pt", ""),
        ("model.ckpt-9 model.ckpt-10", ""),
    ],
)
def test_awkward_names_keep_their_order(ordered, strays):
    write(dict.fromkeys([*ordered.split(), *strays.split()], torch.ones(1)))
    assert list(ls.list_checkpoints("in").values()) == [
        [Path("in", name)] for name in ordered.split()
    ]


@pytest.mark.parametrize(
    "names",
    [
        "epoch_5.pt epoch_6.pt step_1000.pt",
        "5_net_G.pth 10_net_G.pth iter_5000_net_G.pth",
        "gan_100_35.pt gan_200_30.pt",
        "gan100_35.pt gan200_30.pt",
        "gan_31-01-2024.pt gan_01-02-2024.pt",
        "Jan_30_100.pt Jan_31_200.pt Feb_01_300.pt",
        "step_500.pt step_1_000.pt step_2_000.pt",
        "gan_5_epochs_90.pt gan_10_epochs_40.pt",
    ],
)
def test_an_ambiguous_order_is_refused(names, saved, game):
    folder = write(dict.fromkeys(names.split(), (saved.g, saved.d)))
    with pytest.raises(ls.CheckpointError, match=r"ambiguous.*Name the files"):
        ls.list_checkpoints(folder)
    with pytest.raises(ls.CheckpointError, match="ambiguous"):
        ls.load(game, folder)


@pytest.mark.parametrize(
    "patterns",
    [
        "{}_net_G_A.pth {}_net_G_B.pth {}_net_D_A.pth",
        "g12-{}.pt g21-{}.pt d1-{}.pt d2-{}.pt",
        "netG_A2B_{}.pth netG_B2A_{}.pth",
        "G_epoch_{}.pt D_{}.pth",
        "G_epoch_{}_batch_64.pt D_epoch_{}_batch_64.pt",
    ],
)
def test_the_files_of_one_step_are_grouped(patterns):
    names = {step: patterns.replace("{}", str(step)).split() for step in (50, 100)}
    write(dict.fromkeys(names[50] + names[100], torch.ones(1)))
    expected = {step: sorted(Path("in", name) for name in own) for step, own in names.items()}
    assert ls.list_checkpoints("in") == expected


def test_a_folder_gives_its_first_last_or_numbered_checkpoint(saved, game):
    steps = {2: saved.ema, 9: network(3, 4).state_dict(), 10: saved.g}
    folder = write({f"c{step}.pt": [g, saved.d] for step, g in steps.items()})
    for step, number in (("first", 2), (9, 9), ("last", 10)):
        assert_holds(ls.load(game, folder, step=step), steps[number], saved.d)
        assert ls.load(game, folder, step=step).step == number
    with pytest.raises(ls.CheckpointError, match="2, 9, 10"):
        ls.load(game, folder, step=3)


NOISE = torch.ones(4, 3)


def other_pair():
    return [network(6, 8).state_dict(), network(8, 1).state_dict()]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            lambda s: {"G_epoch_0.pt": s.g, "D_epoch_50.pt": s.d, "fixed_noise.pt": NOISE},
            "never mixed",
        ),
        (lambda s: {"G_0.pt": s.g, "D_50.pt": s.d, "fixed_noise.pt": NOISE}, "never mixed"),
        (lambda s: {"G_1.pt": s.g, "D_2.pt": s.d, "fixed_noise.pt": NOISE}, "never mixed"),
        (lambda s: {"G_final.pt": s.g, "D_50.pt": s.d}, "fit 'generator'"),
        (lambda s: {"G_epoch_9.pt": s.g, "D_epoch_10.pt": s.d, "G.pt": s.g}, "never mixed"),
        (lambda s: {"run_1/G_epoch_0.pt": s.g, "run_1/D_epoch_50.pt": s.d}, "never mixed"),
        (
            lambda s: {"G.pt": {"net": s.g, "epoch": 3}, "D.pt": {"net": s.d, "epoch": 50}},
            "saved at epoch 3",
        ),
        (lambda s: {"epoch_1.pt": [s.g, s.d], "epoch_2.pt": other_pair()}, r"epoch_2\.pt fit"),
        (
            lambda s: {"c_10.pt": [s.g, s.d], "c_20.pt": other_pair(), "best.pt": [s.g, s.d]},
            r"c_20\.pt fit",
        ),
        (lambda s: {"generator_ema/5.pt": s.ema, "discriminator/5.pt": s.d}, "averaged=True"),
        (lambda s: {"ema/5.pt": [s.ema, s.d], "ema/6.pt": [s.ema, s.d]}, "averaged=True"),
        (lambda s: {"step_1.pt": [s.g, s.d], "ema_step_2.pt": [s.ema, s.d]}, "averaged=True"),
    ],
)
def test_no_other_step_or_average_stands_in(files, message, saved, game):
    write(files(saved))
    with pytest.raises(ls.CheckpointError, match=message):
        ls.load(game, "in")


def test_a_folder_for_each_player_must_give_the_same_step(saved, game):
    write({"G/5.pt": saved.g, "G/10.pt": saved.ema, "D/5.pt": saved.d})
    for source in (["in/G", "in/D"], {"generator": "in/G", "discriminator": "in/D"}):
        with pytest.raises(ls.CheckpointError, match="different steps: 10 in in/G, 5 in in/D"):
            ls.load(game, source)
        found = ls.load(game, source, step=5)
        assert_holds(found, saved.g, saved.d)
        assert found.step == 5


def test_files_that_the_user_lists_may_be_of_any_steps(saved, game):
    write({"G_epoch_0.pt": saved.g, "D_epoch_50.pt": saved.d})
    assert_holds(ls.load(game, ["in/G_epoch_0.pt", "in/D_epoch_50.pt"]), saved.g, saved.d)


@pytest.mark.parametrize("samples", ["samples_epoch_{}.pt", "samples_iter_{}.pt", "{}_fakes.pt"])
def test_numbered_samples_are_passed_over(samples, saved, game):
    write({"epoch_1.pt": [saved.ema, saved.d], "epoch_2.pt": [saved.g, saved.d]})
    write({samples.format(number): NOISE for number in (0, 3, 700)})
    assert_holds(ls.load(game, "in"), saved.g, saved.d)
    assert_holds(ls.load(game, "in", step="first"), saved.ema, saved.d)


@pytest.mark.parametrize("name", ["samples.npz", "samples_epoch_3.npz", "code.zip"])
@pytest.mark.parametrize("keep", [0, 10, 100])
def test_a_truncated_archive_of_another_kind_is_ignored(name, keep, saved, game):
    write({"epoch_1.pt": [saved.ema, saved.d], "epoch_2.pt": [saved.g, saved.d]})
    np.savez("whole.npz", np.ones(100))
    Path("in", name).write_bytes(Path("whole.npz").read_bytes()[:keep])
    assert list(ls.list_checkpoints("in")) == [1, 2]
    assert_holds(ls.load(game, "in"), saved.g, saved.d)


@pytest.mark.parametrize("pattern", ["epoch_{}.pt", "do_{}", "snapshot-{}.pkl"])
def test_an_empty_last_checkpoint_is_reported(pattern, saved, game):
    write({pattern.format(1): [saved.g, saved.d]})
    Path("in", pattern.format(2)).touch()
    with pytest.raises(ls.CheckpointError, match=pattern.format(2)):
        ls.load(game, "in")


def test_the_source_names_the_files_that_gave_the_weights(saved, game):
    write({"G_5.pt": saved.g, "D_5.pt": saved.d, "G_ema_5.pt": saved.ema, "noise_5.pt": NOISE})
    assert ls.load(game, "in").source == "in/G_5.pt, in/D_5.pt"
