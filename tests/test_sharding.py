"""Several processes give the result of one."""

import json

import numpy as np
import pytest
import torch
from helpers import run_on_two_processes

import landscape as ls

SCRIPT = """
import json, os, sys
import landscape as ls
from landscape.cli import app

written = []
sys.addaudithook(lambda event, args: written.append(str(args[1])) if event == "os.rename" else None)
with ls.sharded():
    for line in json.loads(sys.argv[1]):
        app(line.split(), standalone_mode=False)
    if os.environ["RANK"] == "1":
        run = ls.Run("two")
        assert not [path for path in written if "two" in path], written
"""


def test_two_processes_equal_one_and_only_the_first_writes():
    small = "--points 301 --width 8 --latent 4 --tail 0 --checkpoint-every 4 --device cpu"
    analyse = "two --batch-size 20 --device cpu --json"
    lines = [
        f"train mog --steps 4 {small} --out two",
        "train --steps 8 --resume --out two --device cpu",
        f"train ring --steps 4 --batch-size 16 {small} --out two-ring",
        f"path {analyse}",
        f"spectrum {analyse} -k 3 --end-only --player game",
    ]
    done = run_on_two_processes(SCRIPT, json.dumps(lines))
    path, spectra = (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    alone = ls.train(
        "mog", "one", steps=8, points=301, width=8, latent=4, tail=0, score="none", device="cpu"
    )
    game = alone.game(batch_size=20, device="cpu")
    torch.testing.assert_close(ls.load(game, "two").weights, ls.load(game, alone).weights)
    expected = ls.path_angle(game, "two", "two")
    assert path["samples"] == expected.samples.tolist()
    np.testing.assert_allclose(
        [path["cosine"], path["norm"]], [expected.cosine, expected.norm], atol=1e-5
    )
    values = spectra["end"]["game"]["eigenvalues"]
    np.testing.assert_allclose(
        np.array(values["real"]) + 1j * np.array(values["imag"]),
        ls.spectrum(game, "two", 3).eigenvalues,
        rtol=1e-3,
    )
    with pytest.raises(ls.LandscapeError, match="2 processes"):
        ls.train(out="two-ring", resume=True, steps=8)
