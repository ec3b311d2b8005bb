"""The code that is running, and the exact versions of all that it needs."""

import shutil
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

_PACKAGES = "challenge", "models", "profiling", "submission"


def copy_code(folder: Path) -> None:
    if not any(metadata.distributions(name="lfsr")):
        raise ValueError("A bundle pins what the installed lfsr needs, and it is not installed. Run `make setup`.")
    for name in _PACKAGES:
        (source,) = import_module(name).__path__
        shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*", "*.safetensors"))
    for file in metadata.files("lfsr") or []:
        if file.name == "LICENSE":
            shutil.copy(str(file.locate()), folder)


def pinned_requirements(also: set[str]) -> str:
    """For lfsr and the top-level modules in `also`. PyTorch's own needs depend on its build, so pip chooses those."""
    providers = metadata.packages_distributions()
    wanted = [canonicalize_name(one) for one in ["lfsr", *(x for name in also for x in providers.get(name, []))]]
    for name in wanted:  # which grows meanwhile
        needs = map(Requirement, [] if name == "torch" else metadata.requires(name) or [])
        applying = (
            canonicalize_name(one.name) for one in needs if not one.marker or one.marker.evaluate({"extra": ""})
        )
        wanted += [one for one in applying if one not in wanted]
    # A local version, as in 2.13.0+cpu, exists on no public index.
    return "".join(f"{name}=={Version(metadata.version(name)).public}\n" for name in sorted(set(wanted) - {"lfsr"}))
