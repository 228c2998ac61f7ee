"""The private PyTorch names that reading a checkpoint depends on, each with its reason."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

# torch.save writes these functions' names into every file, so they are part of its format.
# They are only compared with what a file names, and never imported.
REBUILD_TENSOR = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
REBUILD_TENSOR_WITH_DTYPE = "torch._utils._rebuild_tensor_v3"
REBUILD_PARAMETER = (
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
)
REBUILD_SUBCLASS = "torch._tensor._rebuild_from_type_v2"
LOAD_STORAGE = "torch.storage._load_from_bytes"

# FSDP's local state dicts keep a network under one of these keys; the second is the older one.
FLAT_PARAMETER_KEYS = ("_flat_param", "flat_param")


def untyped_storage(storage: torch.TypedStorage) -> torch.UntypedStorage:
    """The bytes of a storage that torch.load hands to an unpickler.

    The public `untyped()` warns that TypedStorage is deprecated, though torch.load still makes it.
    """
    return storage._untyped_storage


def pickled_module_members(attributes: Mapping[Any, Any]) -> list[object] | None:
    """The parameters, saved buffers and submodules of a pickled module, each by name.

    `torch.save(module)` stores the module's private attributes. Its class is never imported, so
    there is no `state_dict()` to call. None means that these are not a module's attributes.
    """
    if "_parameters" not in attributes or "_modules" not in attributes:
        return None
    unsaved = attributes.get("_non_persistent_buffers_set", ())
    buffers: dict[str, Tensor] = {}
    for name, buffer in attributes.get("_buffers", {}).items():
        if name not in unsaved:
            buffers[name] = buffer
    return [attributes["_parameters"], buffers, attributes["_modules"]]
