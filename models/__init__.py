"""Light field networks and their weight files. Each maps luma (b, u, v, h, w) to (b, u, v, 4h, 4w)."""

from models.network import SCALE, VIEWS, Network, NetworkConfig
from models.registry import PUBLISHED, build, configure
from models.user import UserConfig, is_model_file
from models.weights import DEFAULT_WEIGHTS, Provenance, load, load_with_provenance, save, trained_with

__all__ = [
    "DEFAULT_WEIGHTS",
    "PUBLISHED",
    "SCALE",
    "VIEWS",
    "Network",
    "NetworkConfig",
    "Provenance",
    "UserConfig",
    "build",
    "configure",
    "is_model_file",
    "load",
    "load_with_provenance",
    "save",
    "trained_with",
]
