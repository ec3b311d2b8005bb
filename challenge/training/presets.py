"""`paper` is each network's published size and recipe, `fast` has our recipe, and `quick` suits a CPU's minutes."""

from dataclasses import replace
from typing import Any, NamedTuple

import models
from challenge.data.patches import Sampling
from challenge.options import Preset
from challenge.tracks import ENSEMBLE
from challenge.training.recipe import Memory, Recipe
from models.registry import architecture_of

_FINE_TUNING_RATE = 0.1  # times the preset's


def preset_recipe(preset: Preset, model: str, *, full_size: bool = False) -> Recipe:
    published = models.configure(model)
    if preset == "quick":
        narrowed = models.configure(published, **_NARROWED.get(model, {}))
        if model not in ENSEMBLE:
            return _quick(narrowed)
        return _quick(published) if full_size else replace(_quick(narrowed), minutes=5.0)
    paper = _PAPER.get(model, _basiclfsr)(Recipe(network=published))
    return paper if preset == "paper" else _fast(paper)


def fine_tuning(recipe: Recipe, start: models.NetworkConfig) -> Recipe:
    """The recipe for weights that are trained already."""
    if type(start) is not type(recipe.network):
        raise ValueError(f"The start holds {architecture_of(start)}, not {architecture_of(recipe.network)}.")
    return replace(recipe, network=start, learning_rate=_FINE_TUNING_RATE * recipe.learning_rate)


def _gtf(base: Recipe) -> Recipe:
    return replace(base, loss="ohem", epochs=180, halving_epochs=80, ema_decay=0.999, memory=Memory(micro_batch=1))


def _gtf_tiny(base: Recipe) -> Recipe:
    return replace(_gtf(base), hard_fraction=0.8, learning_rate=4e-4, batch=8, memory=Memory())


def _parallax(base: Recipe) -> Recipe:
    """It has no paper, so this is our recipe at the length of GTF-Tiny's."""
    return _fast(_gtf_tiny(base), share=1)


def _lf_det(base: Recipe) -> Recipe:
    return replace(base, batch=3, learning_rate=2.5e-4, epochs=90, halving_epochs=15)


def _basiclfsr(base: Recipe) -> Recipe:
    return replace(base, epochs=51, halving_epochs=15)


def _distg_asr(base: Recipe) -> Recipe:
    return replace(base, epochs=70, halving_epochs=15, sampling=Sampling(patch=64, epoch_stride=16))


def _distg_disp(base: Recipe) -> Recipe:
    return replace(base, batch=16, learning_rate=1e-3, epochs=3000, halving_epochs=15_000, sampling=Sampling(patch=48))


def _openmeow(base: Recipe) -> Recipe:
    """What LF-DET-0312 and LFTransMamba, from one team, have in common."""
    return replace(base, batch=3, betas=(0.99, 0.999), halving_epochs=80, ema_decay=0.999)


def _lf_det_0312(base: Recipe) -> Recipe:
    return replace(_openmeow(base), epochs=90, sampling=Sampling(epoch_stride=32))


def _lftransmamba_k6(base: Recipe) -> Recipe:
    sampling = Sampling(selections=("central", "spread", "uneven", "outer"), epoch_stride=32)
    return replace(_openmeow(base), epochs=100, sampling=sampling)


def _lftransmamba(base: Recipe) -> Recipe:
    memory = Memory(checkpoint_activations=True)
    return replace(_lftransmamba_k6(base), learning_rate=3e-4, epochs=30, halving_epochs=25, memory=memory)


_PAPER = {
    "parallax": _parallax,
    "gtf": _gtf,
    "gtf_tiny": _gtf_tiny,
    "lf_det": _lf_det,
    "lf_det_0312": _lf_det_0312,
    "lftransmamba": _lftransmamba,
    "lftransmamba_k6": _lftransmamba_k6,
    "lftransmamba_k24": _lftransmamba,
    "epit": _basiclfsr,
    "distg_ssr": _basiclfsr,
    "distg_asr": _distg_asr,
    "distg_disp": _distg_disp,
}

# Cut down until a CPU can give them thousands of steps.
_NARROWED: dict[str, dict[str, Any]] = {
    "gtf": {"channels": 48, "depth": 1, "heads": 3, "diagonal_convs": 1, "fusion_convs": 1},
    "lf_det": {"channels": 32, "depth": 3, "heads": 2, "spatial_layers": 1, "windows": 2},
    "lftransmamba": {"channels": 32, "groups": 1, "states": 4, "transformer_layers": 0},
    "parallax": {"channels": 32, "depth": 5},
    "distg_asr": {"channels": 32, "groups": 1, "group_blocks": 6},
    "distg_disp": {"channels": 4, "feature_units": 0, "cost_channels": 24, "cost_units": 1},
}


class _Ours(NamedTuple):
    """What our recipe does for one task."""

    network: dict[str, Any]
    sampling: Sampling
    quick: dict[str, Any]
    norm_steps: int | None = None


_CONDITIONED = {"input_centre": 0.5, "input_gain": 4.0}
_BY_TASK = {
    "upscale": _Ours(
        _CONDITIONED | {"output_gain": 0.1},
        Sampling(selections=("central", "spread"), refocus=2, candidates=2),
        {"patch": 10, "batch": 1, "varied": True, "validation_crop": 32},
    ),
    "densify": _Ours(
        _CONDITIONED | {"output_gain": 0.1, "adds_blend": True},
        Sampling(patch=64, refocus=1, candidates=2),
        {"patch": 40, "batch": 1, "varied": True, "validation_crop": 192},
    ),
    "disparity": _Ours(
        _CONDITIONED, Sampling(patch=48, varied=True), {"patch": 32, "batch": 2, "validation_crop": 192}, norm_steps=200
    ),
}
_UNREGULARISED = {"drop_path": 0.0, "mask_ratio": 0.0}  # short runs underfit, so regularisation only slows them


def _ours(network: models.NetworkConfig) -> Recipe:
    """What `fast` and `quick` share."""
    ours = _BY_TASK[network.signature.task]
    recipe = Recipe(
        network=network,
        sampling=ours.sampling,
        optimiser="muon",
        learning_rate=3e-3,
        betas=(0.9, 0.99),
        weight_decay=0.05,
        warmup_steps=20,
        norm_steps=ours.norm_steps,
    )
    if isinstance(network, models.UserConfig):
        return replace(recipe, learning_rate=1e-3)  # as its residual is not scaled down
    changes = {key: value for key, value in (ours.network | _UNREGULARISED).items() if hasattr(network, key)}
    return replace(recipe, network=models.configure(network, **changes), zero_head=True)


def _fast(paper: Recipe, share: float = 0.2) -> Recipe:
    """With that share of the paper's patches, where the scenes have 9x9 views as the official ones do."""
    ours = _ours(paper.network).changed(epoch_stride=paper.sampling.epoch_stride, batch=min(paper.batch, 4))
    epochs = share * paper.epochs * len(paper.sampling.selections) / len(ours.sampling.selections)
    return replace(ours, epochs=round(epochs), memory=paper.memory)


def _quick(network: models.NetworkConfig) -> Recipe:
    whole_tiles = isinstance(network, models.UserConfig) and models.build(network).in_basiclfsr_convention
    settings = _BY_TASK[network.signature.task].quick | ({"patch": 32} if whole_tiles else {})
    return _ours(network).changed(minutes=15.0, rendered_scenes=128, validations=5, **settings)
