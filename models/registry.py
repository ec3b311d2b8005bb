"""The networks by name. A new one needs a line in each table."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from models.distg_asr import DistgASR, DistgASRConfig
from models.distg_disp import DistgDisp, DistgDispConfig
from models.distg_ssr import DistgSSR, DistgSSRConfig
from models.epit import EPIT, EPITConfig
from models.gtf import GTF, GTF_TINY, GTFConfig
from models.lf_det import LF_DET_0312, LFDET, LFDETConfig
from models.lftransmamba import LFTRANSMAMBA_K6, LFTRANSMAMBA_K24, LFTransMamba, LFTransMambaConfig
from models.network import Network, NetworkConfig
from models.parallax import Parallax, ParallaxConfig
from models.user import UserConfig, UserNetwork, is_model_file, read_user_config

# Weight files store these names.
ARCHITECTURES: dict[str, tuple[type[NetworkConfig], Callable[[Any], Network]]] = {
    "parallax": (ParallaxConfig, Parallax),
    "gtf": (GTFConfig, GTF),
    "lf_det": (LFDETConfig, LFDET),
    "lftransmamba": (LFTransMambaConfig, LFTransMamba),
    "epit": (EPITConfig, EPIT),
    "distg_ssr": (DistgSSRConfig, DistgSSR),
    "distg_asr": (DistgASRConfig, DistgASR),
    "distg_disp": (DistgDispConfig, DistgDisp),
    "user": (UserConfig, UserNetwork),
}

PUBLISHED: dict[str, NetworkConfig] = {
    "parallax": ParallaxConfig(),
    "gtf": GTFConfig(),
    "gtf_tiny": GTF_TINY,
    "lf_det": LFDETConfig(),
    "lf_det_0312": LF_DET_0312,
    "lftransmamba": LFTransMambaConfig(),
    "lftransmamba_k6": LFTRANSMAMBA_K6,
    "lftransmamba_k24": LFTRANSMAMBA_K24,
    "epit": EPITConfig(),
    "distg_ssr": DistgSSRConfig(),
    "distg_asr": DistgASRConfig(),
    "distg_disp": DistgDispConfig(),
}

_MAY_BE_ZERO = {"reach", "first_level", "transformer_layers", "feature_units", "cost_units"}
_SHARES = {"drop_path", "mask_ratio"}


def architecture_of(config: NetworkConfig) -> str:
    return next(name for name, (kind, _) in ARCHITECTURES.items() if type(config) is kind)


def configure(model: str | Path | NetworkConfig, **changes: Any) -> NetworkConfig:
    """A published configuration, a model file's, or the one given, with some fields changed."""
    config = model if isinstance(model, NetworkConfig) else _look_up(str(model))
    if changes and isinstance(config, UserConfig):
        raise ValueError(f"{config.path} has no settings to change. Edit the file.")
    kinds = {field.name: field.type for field in fields(config)}
    for name, value in changes.items():
        if name not in kinds:
            nearest = get_close_matches(name, kinds) or kinds
            raise ValueError(f"{architecture_of(config)} has no setting {name!r}. Did you mean {', '.join(nearest)}?")
        _check_setting(name, value, kinds[name])
    return replace(config, **changes)


def _look_up(model: str) -> NetworkConfig:
    if is_model_file(model):
        return read_user_config(Path(model))
    if model not in PUBLISHED:
        raise ValueError(f"There is no model {model!r}. Choose from {', '.join(PUBLISHED)}, or give a .py file.")
    return PUBLISHED[model]


def _check_setting(name: str, value: Any, kind: Any) -> None:
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise ValueError(f"{name} must be one of {', '.join(get_args(kind))}, not {value!r}.")
    elif not isinstance(value, int | float if kind is float else kind):
        raise ValueError(f"{name} must be {getattr(kind, '__name__', kind)}, not {value!r}.")
    elif type(value) in (int, float):
        least = 0 if kind is float or name in _MAY_BE_ZERO else 1
        if not least <= value < (1 if name in _SHARES else math.inf):
            raise ValueError(f"{name} must be at least {least}{' and below 1' * (name in _SHARES)}, not {value}.")


def build(model: str | Path | NetworkConfig, **changes: Any) -> Network:
    """A freshly initialised network, such as `build("gtf", channels=64, ffn="mlp")`."""
    config = configure(model, **changes)
    return ARCHITECTURES[architecture_of(config)][1](config)
