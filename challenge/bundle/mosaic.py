"""A whole entry as one module in BasicLFSR's convention, for the organisers' own counter and test script."""

from pathlib import Path

from einops import rearrange
from torch import Tensor, nn

from challenge.bundle.manifest import read_manifest
from challenge.inference.predict import self_ensemble
from models import VIEWS


class MosaicEntry(nn.Module):
    """Maps the mosaic (b, 1, 5h, 5w) as one tile, through every member and pass, and any projection."""

    def __init__(self, bundle: Path) -> None:
        super().__init__()
        self.mix = read_manifest(bundle)[0]
        # A member that runs at several tile sizes must hold its parameters once.
        by_folder = {member.folder: member.network for member in self.mix.members}
        self.networks = nn.ModuleList(by_folder[member.folder] for member in self.mix.members)

    def forward(self, mosaic: Tensor, info: object = None) -> Tensor:
        low = rearrange(mosaic, "b 1 (u h) (v w) -> b u v h w", u=VIEWS, v=VIEWS)
        outputs = [self_ensemble(network, low, self.mix.members[0].inference.passes) for network in self.networks]
        return rearrange(self.mix.combine(outputs, low), "b u v h w -> b 1 (u h) (v w)")
