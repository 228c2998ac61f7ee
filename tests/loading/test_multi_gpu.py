"""The layouts of multi-GPU training load, or name their format and the way to convert it."""

import json
from pathlib import Path

import pytest
import torch
from saved_files import (
    Saved,
    assert_holds,
    network,
    prefixed,
    write,
)

import landscape as ls


def write_shards(saved, folder, pattern):
    flat = prefixed("generator.", saved.g) | prefixed("discriminator.", saved.d)
    weight_map = {
        key: pattern.format(f"-{1 + index % 3:05d}-of-00003") for index, key in enumerate(flat)
    }
    for shard in set(weight_map.values()):
        write({f"{folder}/{shard}": {key: flat[key] for key in flat if weight_map[key] == shard}})
    index = Path("in", folder, pattern.format("") + ".index.json")
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return index, sorted(index.parent.glob("*-of-*"))


@pytest.mark.parametrize("pattern", ["model{}.safetensors", "pytorch_model{}.bin"])
def test_hugging_face_shards_are_one_file(pattern, saved, game):
    write_shards(Saved(), "checkpoint-9", pattern)
    index, shards = write_shards(saved, "checkpoint-10", pattern)
    for source in (index, shards[1], shards, index.parent, "in"):
        assert_holds(ls.load(game, source), saved.g, saved.d)
    assert len(ls.inspect(index.parent)) == 1
    shards[2].unlink()
    with pytest.raises(ls.CheckpointError, match=r"no file .*00003-of-00003"):
        ls.load(game, "in")
    index.write_text("{")
    with pytest.raises(ls.CheckpointError, match="index of a sharded checkpoint"):
        ls.load(game, index)


@pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")
def test_a_distributed_checkpoint_names_a_conversion_that_works(saved, game):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    writer = dcp.FileSystemWriter("in/step_10", single_file_per_rank=False)
    dcp.save({"g": saved.g, "d": saved.d}, storage_writer=writer, no_dist=True)
    Path("in/step_10/__1_0.distcp").touch()  # a second process's file
    advice = "dcp_to_torch in/step_10 weights.pt"
    for source in ("in", "in/step_10", "in/step_10/__0_0.distcp", "in/step_10/.metadata"):
        with pytest.raises(ls.CheckpointError, match=advice):
            ls.load(game, source)
        with pytest.raises(ls.CheckpointError, match=advice):
            ls.inspect(source)
    dcp_to_torch_save("in/step_10", "weights.pt")
    assert_holds(ls.load(game, "weights.pt"), saved.g, saved.d)


def test_deepspeed_stage_3_names_its_script(saved, game):
    empty = {"module": {key: torch.empty(0) for key in saved.g}, "ds_version": "0.14.0"}
    for rank in range(2):
        write({f"global_step7/zero_pp_rank_{rank}_mp_rank_00_model_states.pt": empty})
    for source in ("in", "in/global_step7", next(Path("in/global_step7").iterdir())):
        with pytest.raises(ls.CheckpointError, match=r"ZeRO.*zero_to_fp32\.py in .*global_step7"):
            ls.load(game, source)


def test_deepspeed_stage_2_has_whole_weights(saved, game):
    flat = prefixed("generator.", saved.g) | prefixed("discriminator.", saved.d)
    write({"global_step7/mp_rank_00_model_states.pt": {"module": flat}})
    for rank in range(2):
        write({f"global_step7/bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt": torch.ones(9)})
    for source in ("in", "in/global_step7"):
        assert_holds(ls.load(game, source), saved.g, saved.d)


@pytest.mark.parametrize("key", ["_flat_param", "_fsdp_wrapped_module.flat_param"])
def test_fsdp_flat_parameters(key, game):
    write({f"rank_{rank}.pt": {"g": {key: torch.ones(27)}} for rank in range(2)})
    with pytest.raises(ls.CheckpointError, match=r"FSDP's flat.*full_state_dict=True"):
        ls.load(game, "in")


def test_fsdp_shards(game):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        sharded = fully_shard(network(3, 4), mesh=init_device_mesh("cpu", (2,)))
        path = write({"c.pt": sharded.state_dict()})
    finally:
        torch.distributed.destroy_process_group()
    with pytest.raises(ls.CheckpointError, match=r"FSDP shards \(DTensor\).*full_state_dict=True"):
        ls.load(game, path)


def test_fsdp_wrappers_in_whole_weights(saved, game):
    content = {"g": prefixed("_fsdp_wrapped_module._checkpoint_wrapped_module.", saved.g)}
    content["d"] = {key.replace(".", "._fsdp_wrapped_module."): saved.d[key] for key in saved.d}
    assert_holds(ls.load(game, content), saved.g, saved.d)
