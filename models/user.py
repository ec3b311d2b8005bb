"""A user's own network, from a Python file that defines `build()` in our layout or `get_model(args)` in BasicLFSR's."""

import ast
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import torch
from einops import rearrange
from torch import Tensor, nn

from models.neighbours import expose_neighbours, source_files
from models.network import SCALE, VIEWS, Network, NetworkConfig


@dataclass(frozen=True, kw_only=True)
class UserConfig(NetworkConfig):
    digest: str  # of the code, whatever its comments and layout
    path: Path = field(compare=False)

    @property
    def needs_fp32(self) -> bool:
        return True


def is_model_file(model: object) -> bool:
    return isinstance(model, str | Path) and Path(model).suffix == ".py"


def read_user_config(path: Path) -> UserConfig:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such model file.")
    with _blaming(path):
        code = "\n".join(ast.unparse(ast.parse(file.read_bytes(), file)) for file in source_files(path))
    return UserConfig(digest=hashlib.sha256(code.encode()).hexdigest(), path=path.resolve())


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Report what goes wrong in the user's code by its line."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ValueError(f"{place}: {type(error).__name__}: {error}") from error


@contextmanager
def _cuda_meaning(device: torch.device) -> Iterator[None]:
    """Some of BasicLFSR's networks call `.cuda()` on tensors that they make."""
    with mock.patch.object(Tensor, "cuda", lambda tensor, *_, **__: tensor.to(device)):
        yield


@contextmanager
def _noting_loads() -> Iterator[list[mock.MagicMock]]:
    """Watches the usual ways to start from pretrained weights."""
    with (
        mock.patch.object(torch, "load", wraps=torch.load) as file,
        mock.patch.object(nn.Module, "load_state_dict", autospec=True, side_effect=nn.Module.load_state_dict) as state,
    ):
        yield [file, state]


def _import(config: UserConfig) -> ModuleType:
    name = f"_lfsr_model_{config.digest[:16]}"
    spec = importlib.util.spec_from_file_location(name, config.path)
    assert spec and spec.loader  # noqa: PT018  # as for any name that ends in .py
    sys.modules[name] = file = importlib.util.module_from_spec(spec)
    expose_neighbours(config.path)
    spec.loader.exec_module(file)
    return file


class UserNetwork(Network):
    def __init__(self, config: UserConfig) -> None:
        super().__init__(config)
        self.path = config.path
        with _blaming(self.path), _cuda_meaning(torch.device("cpu")), _noting_loads() as loads:
            file = _import(config)
            self.in_basiclfsr_convention = hasattr(file, "get_model")
            if self.in_basiclfsr_convention:
                sizes = {"angRes_in": VIEWS, "angRes_out": VIEWS, "scale_factor": SCALE}
                module = file.get_model(SimpleNamespace(task="SR", model_name=self.path.stem, device="cpu", **sizes))
                module.apply(getattr(file, "weights_init", lambda _: None))
            else:
                module = file.build() if hasattr(file, "build") else None
        if not isinstance(module, nn.Module):
            raise ValueError(f"{self.path} must define build(), or BasicLFSR's get_model(args), giving an nn.Module.")
        self.module, self.loads_weights = module, any(load.called for load in loads)

    def checkpointed_blocks(self) -> list[nn.Module]:
        stacks = (child for child in self.module.children() if isinstance(child, nn.ModuleList | nn.Sequential))
        return [block for stack in stacks for block in stack if list(block.children())]

    def forward(self, luma: Tensor) -> Tensor:
        b, u, v, h, w = luma.shape
        if not self.in_basiclfsr_convention:
            return self._checked(luma, (b, u, v, SCALE * h, SCALE * w))
        with _cuda_meaning(luma.device):
            mosaic = rearrange(luma, "b u v h w -> b 1 (u h) (v w)")
            large = self._checked(mosaic, (b, 1, SCALE * u * h, SCALE * v * w), [VIEWS, VIEWS])
        return rearrange(large, "b 1 (u h) (v w) -> b u v h w", u=u, v=v)

    def _checked(self, low: Tensor, expected: tuple[int, ...], *arguments: object) -> Tensor:
        with _blaming(self.path):
            output = self.module(low.clone(), *arguments)  # it may write into its input
        if not isinstance(output, Tensor) or output.shape != expected:
            found = _text(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise ValueError(f"{self.path}: it maps {_text(low.shape)} to {found}; expected {_text(expected)}.")
        return output.float()


def _text(shape: tuple[int, ...]) -> str:
    return str(tuple(map(int, shape)))  # while a counter traces, sizes are tensors
