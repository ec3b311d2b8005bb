"""The networks by name. A new one needs a line in each table."""

from collections.abc import Callable
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

from models.gtf import GTF, GTF_TINY, GTFConfig
from models.lf_det import LF_DET_0312, LFDET, LFDETConfig
from models.lftransmamba import LFTRANSMAMBA_K6, LFTRANSMAMBA_K24, LFTransMamba, LFTransMambaConfig
from models.network import Network, NetworkConfig

# Weight files store these names.
ARCHITECTURES: dict[str, tuple[type[NetworkConfig], Callable[[Any], Network]]] = {
    "gtf": (GTFConfig, GTF),
    "lf_det": (LFDETConfig, LFDET),
    "lftransmamba": (LFTransMambaConfig, LFTransMamba),
}

PUBLISHED: dict[str, NetworkConfig] = {
    "gtf": GTFConfig(),
    "gtf_tiny": GTF_TINY,
    "lf_det": LFDETConfig(),
    "lf_det_0312": LF_DET_0312,
    "lftransmamba": LFTransMambaConfig(),
    "lftransmamba_k6": LFTRANSMAMBA_K6,
    "lftransmamba_k24": LFTRANSMAMBA_K24,
}


def architecture_of(config: NetworkConfig) -> str:
    return next(name for name, (kind, _) in ARCHITECTURES.items() if type(config) is kind)


def configure(model: str | NetworkConfig, **changes: Any) -> NetworkConfig:
    """A published configuration, or the one given, with some fields changed."""
    if isinstance(model, str) and model not in PUBLISHED:
        raise ValueError(f"There is no model {model!r}. Choose from {', '.join(PUBLISHED)}.")
    config = PUBLISHED[model] if isinstance(model, str) else model
    known = [field.name for field in fields(config)]
    for name in changes.keys() - known:
        nearest = get_close_matches(name, known) or known
        raise ValueError(f"{architecture_of(config)} has no setting {name!r}. Did you mean {', '.join(nearest)}?")
    return replace(config, **changes)


def build(model: str | NetworkConfig, **changes: Any) -> Network:
    """A freshly initialised network, such as `build("gtf", channels=64, ffn="mlp")`."""
    config = configure(model, **changes)
    return ARCHITECTURES[architecture_of(config)][1](config)
