"""Weight files: one safetensors file with the tensors, the configuration, a format version and the provenance."""

import hashlib
import json
import pickle
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from models.damage import what_is_wrong
from models.foreign import bare, from_foreign
from models.network import Network
from models.registry import ARCHITECTURES, architecture_of, build
from models.user import UserNetwork, read_user_config

FORMAT_VERSION = 1
DEFAULT_WEIGHTS = Path(__file__).with_name("default.safetensors")  # `make default-weights` trains them


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where weights come from. Track rules are checked against this."""

    training_sets: list[str] | None = None  # None where nobody has declared them
    training_scenes: list[str] = field(default_factory=list)  # SHA-256 of each file
    selection_scenes: list[str] = field(default_factory=list)  # the same, of the scenes that chose these weights
    starting_weights: str | None = None  # None is a random start
    teacher: str | None = None
    teacher_from_scratch: bool = False  # then all that it saw is listed above
    recipe: dict[str, Any] = field(default_factory=dict)
    commit: str | None = None

    @property
    def pretrained_source(self) -> str | None:
        return self.starting_weights or (None if self.teacher_from_scratch else self.teacher)

    @property
    def is_from_scratch(self) -> bool:
        return self.training_sets is not None and not self.pretrained_source


def _checksum(state: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(state[name].numpy().tobytes())
    return digest.hexdigest()


def _storable(tensor: Tensor) -> Tensor:
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.to("cpu", dtype, copy=True).contiguous()  # safetensors refuses tied weights that share memory


def save(network: Network, path: Path | str, provenance: Provenance | None = None) -> None:
    state = {name: _storable(tensor) for name, tensor in network.state_dict().items()}
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": architecture_of(network.config),
        "config": network.config.settings(),
        "provenance": asdict(provenance or Provenance()),
        "checksum": _checksum(state),
    }
    # A single entry, because safetensors writes several in a random order.
    Path(path).write_bytes(safetensors.torch.save(state, metadata={"lfsr": json.dumps(description)}))


def load(path: Path | str = DEFAULT_WEIGHTS, model_file: Path | str | None = None) -> Network:
    """The network in one of our weight files or in an author's checkpoint, in eval mode on the CPU.

    Weights never bring code with them, so those of a user's own network need its `model_file`.
    """
    return load_with_provenance(path, model_file)[0]


def load_with_provenance(path: Path | str, model_file: Path | str | None = None) -> tuple[Network, Provenance]:
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such weight file.")
    own = UserNetwork(read_user_config(Path(model_file))) if model_file else None
    try:
        state, description = _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_torch(path)
        network, provenance = _fill(state, description, own), Provenance(**description.get("provenance", {}))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path}: cannot load these weights: {what_is_wrong(path)}.") from error
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path}: cannot load these weights: {error}.") from error
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise ValueError(f"{path}: these weights hold NaN or infinite values.")
    return network.eval(), provenance


def trained_with(path: Path, model_files: Sequence[Path]) -> Path | None:
    """Which of the files has the code that trained these weights. Only our own weight files tell."""
    if not model_files:
        return None
    try:
        config = _read_safetensors(path)[1].get("config")
    except (safetensors.SafetensorError, OSError, ValueError):  # loading them says what is wrong
        return None
    return next((file for file in model_files if read_user_config(file).settings() == config), None)


def _fill(state: Mapping[str, Tensor], description: dict[str, Any], own: UserNetwork | None) -> Network:
    architecture = description.get("architecture", "user" if own else None)
    if architecture is None:
        return from_foreign(state)
    if architecture != "user":
        network = build(ARCHITECTURES[architecture][0](**description["config"]))
        network.load_state_dict(state)
        return network
    if own is None:
        raise ValueError("they belong to a network of your own. Give its model file with --model")
    given, wanted = bare(state), own.module.state_dict()
    for key in sorted(given.keys() | wanted.keys()):
        found, needed = (tuple(one[key].shape) if key in one else "absent" for one in (given, wanted))
        if found != needed:
            raise ValueError(f"they do not fit {own.path}: {key} is {found} in them, and {needed} there")
    if description and description["config"] != own.config.settings():
        raise ValueError(
            f"they were trained with other code than {own.path} has now. Their run's folder `code` has the original"
        )
    own.module.load_state_dict(given)
    return own


def _read_safetensors(path: Path) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
    """The tensors, and our description of them, which a foreign file lacks."""
    with safetensors.safe_open(path, "pt") as file:
        state, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    if "lfsr" not in metadata:
        return state, {}
    description = json.loads(metadata["lfsr"])
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(f"they have format version {description['format_version']}, which needs a newer lfsr")
    if description["checksum"] != _checksum(state):
        raise ValueError("the file is damaged, as its checksum does not match")
    return state, description


def _read_torch(path: Path) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
    checkpoint = read_checkpoint(path)
    state = checkpoint.get("state_dict", checkpoint)
    if not isinstance(state, Mapping) or not all(isinstance(value, Tensor) for value in state.values()):
        raise ValueError("the file holds no state dict")
    return state, {}


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A dictionary that `torch.save` wrote, read without running any code in it."""
    try:
        if zipfile.is_zipfile(path):  # torch.load skips the archive's checksums
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(damaged)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        unsafe = "the file holds objects other than tensors, and loading those could run code"
        raise ValueError(unsafe if "GLOBAL" in str(error) else what_is_wrong(path)) from error
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # damage surfaces as almost any exception
        raise ValueError(what_is_wrong(path)) from error
    if not isinstance(checkpoint, dict):
        raise ValueError("the file holds no state dict")
    return checkpoint
