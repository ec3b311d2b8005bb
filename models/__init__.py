"""Light field networks and their weight files. Each maps views (b, u, v, h, w) as its `Signature` says."""

from models.network import SCALE, VIEWS, Network, NetworkConfig, Signature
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
    "Signature",
    "UserConfig",
    "build",
    "configure",
    "is_model_file",
    "load",
    "load_with_provenance",
    "save",
    "trained_with",
]
