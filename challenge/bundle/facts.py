"""What the fact sheet says of an entry. Each figure is read from the run, or measured here."""

import platform
from functools import partial
from typing import Any

import torch

from challenge.data import colour
from challenge.data.readers import read_input
from challenge.data.scene import Scene
from challenge.files import read_record
from challenge.inference.member import Member
from challenge.inference.projection import projection_flops
from challenge.pack import Packed
from challenge.report.summary import summarise
from challenge.tracks import BUDGET_SIZE, count_members, count_network
from challenge.training.job import RECORD
from models.registry import architecture_of
from profiling.timing import seconds_of


def gather_facts(packed: Packed, scene: Scene) -> dict[str, Any]:
    """The running time is that of `scene`."""
    mix, low = packed.tuned.mix, colour.luma(read_input(scene))
    members = [_member_facts(member, weight) for member, weight in zip(mix.members, mix.weights, strict=True)]
    projection = projection_flops(*BUDGET_SIZE) * mix.project
    passes = packed.tuned.inference.passes
    mix.upscale(low[..., :8, :8])  # compiles kernels
    return {
        "track": packed.track.number,
        "label": packed.label,
        "members": members,
        "inference": packed.tuned.method,
        "params": sum(one.params for one in count_members([member.named for member in mix.members], passes)),
        "flops": sum(one["counts"].flops for one in members) + projection,
        "flops_complete": sum(one["counts"].flops_complete for one in members) + projection,
        "verdict": packed.verdict,
        "validation_scenes": len(packed.tuned.scenes),
        "psnr": summarise(packed).figures["psnr"],
        "scene_size": f"{low.shape[3]}x{low.shape[2]}",
        "scene_seconds": seconds_of(partial(mix.upscale, low), mix.members[0].runtime.device),
        "device": ", ".join(dict.fromkeys(str(member.runtime) for member in mix.members)),
        "platform": f"{platform.system()} on {platform.machine()}",
        "python": platform.python_version(),
        "torch": torch.__version__,
    }


def _member_facts(member: Member, weight: float) -> dict[str, Any]:
    config, record = member.network.config, member.folder / RECORD
    training = read_record(record) if record.exists() else None
    return {
        "label": member.label,
        "weight": weight,
        "architecture": architecture_of(config),
        "settings": config.settings(),
        "tile": member.inference.tiling.size,
        "counts": count_network(config, member.inference.passes),
        "origin": member.provenance,
        "training": training and training["history"][-1] | {"device": training.get("device")},
    }
