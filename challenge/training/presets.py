"""`paper` is each network's published size and recipe. `quick` is for the most dB in a CPU minute."""

from dataclasses import replace
from typing import Any

import models
from challenge.data.patches import Sampling
from challenge.options import Preset
from challenge.training.recipe import Memory, Recipe


def preset_recipe(preset: Preset, model: str, *, full_size: bool = False) -> Recipe:
    published = models.configure(model)
    if isinstance(published, models.UserConfig):
        return _basiclfsr(Recipe(network=published)) if preset == "paper" else _quick_for_user(published)
    return _PAPER[model](Recipe(network=published)) if preset == "paper" else _quick(model, full_size)


def _gtf(base: Recipe) -> Recipe:
    return replace(base, loss="ohem", epochs=180, halving_epochs=80, ema_decay=0.999, memory=Memory(micro_batch=1))


def _gtf_tiny(base: Recipe) -> Recipe:
    return replace(_gtf(base), hard_fraction=0.8, learning_rate=4e-4, batch=8, memory=Memory())


def _lf_det(base: Recipe) -> Recipe:
    return replace(base, batch=3, learning_rate=2.5e-4, epochs=90, halving_epochs=15)


def _basiclfsr(base: Recipe) -> Recipe:
    return replace(base, epochs=51, halving_epochs=15)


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
    "gtf": _gtf,
    "gtf_tiny": _gtf_tiny,
    "lf_det": _lf_det,
    "lf_det_0312": _lf_det_0312,
    "lftransmamba": _lftransmamba,
    "lftransmamba_k6": _lftransmamba_k6,
    "lftransmamba_k24": _lftransmamba,
    "epit": _basiclfsr,
    "distg_ssr": _basiclfsr,
}

# Track 1's members, cut down until a CPU can give them thousands of steps.
_NARROWED: dict[str, dict[str, Any]] = {
    "gtf": {"channels": 48, "depth": 1, "heads": 3, "diagonal_convs": 1, "fusion_convs": 1},
    "lf_det": {"channels": 32, "depth": 3, "heads": 2, "spatial_layers": 1, "windows": 2},
    "lftransmamba": {"channels": 32, "groups": 1, "states": 4, "transformer_layers": 0},
}

# Short runs underfit, so regularisation only slows them.
_FOR_SHORT_RUNS = {
    "input_centre": 0.5,
    "input_gain": 4.0,
    "output_gain": 0.1,
    "drop_path": 0.0,
    "mask_ratio": 0.0,
}


def _short_run(network: models.NetworkConfig) -> Recipe:
    return Recipe(
        network=network,
        sampling=Sampling(patch=10, selections=("central", "spread"), refocus=3),
        batch=1,
        optimiser="muon",
        learning_rate=3e-3,
        betas=(0.9, 0.99),
        warmup_steps=20,
        minutes=15.0,
        validations=5,
        validation_crop=32,
    )


def _quick(model: str, full_size: bool) -> Recipe:
    narrowed = {} if full_size else _NARROWED.get(model, {})
    network = models.configure(model, **narrowed)
    changes = {key: value for key, value in _FOR_SHORT_RUNS.items() if hasattr(network, key)}
    recipe = replace(_short_run(models.configure(network, **changes)), zero_head=True)
    return replace(recipe, minutes=5.0) if narrowed else recipe


def _quick_for_user(network: models.UserConfig) -> Recipe:
    """Without our scaled-down residual, a network needs a lower rate."""
    recipe = replace(_short_run(network), learning_rate=1e-3)
    if models.build(network).in_basiclfsr_convention:
        return replace(recipe, sampling=replace(recipe.sampling, patch=32))
    return recipe
