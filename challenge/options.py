"""What each verb takes. Docstrings and comments here are the command line's help, so this file imports no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import FlagCreatePairsOff, Positional

Preset = Literal["quick", "paper"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]
Scheme = Literal["even", "basiclfsr", "epsw"]


def _require_positive(options: object, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None and not 0 < value < float("inf"):
            raise ValueError(f"--{name.replace('_', '-')} must be above zero, not {value}.")


@dataclass(frozen=True, kw_only=True)
class Output:
    json: FlagCreatePairsOff[bool] = False
    """Print one JSON object in place of the table."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    layout: tuple[str, ...] = ()
    """For files that do not tell: an axis order such as hwuvc, mosaic:ROWSxCOLUMNS, eslf, or variable:NAME."""


@dataclass(frozen=True, kw_only=True)
class Parallel:
    gpus: int = 1
    """Processes on this machine, one for each GPU. For several machines, start lfsr with torchrun."""

    def __post_init__(self) -> None:
        _require_positive(self, "gpus")


@dataclass(frozen=True, kw_only=True)
class Compute(Output):
    precision: Precision = "auto"
    """auto is bf16 where the hardware has it, fp16 on older GPUs, and fp32 for a model file."""


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(Compute, Reading, Parallel):
    tiling: Scheme | None = None
    """even is the fastest, basiclfsr matches published scores, epsw is the paper's. Default: even, or the preset's."""
    tile: int | None = None
    """Low-resolution pixels a side. Default: 32."""
    overlap: int | None = None
    """Pixels that neighbouring tiles share. Default: the tiling's own."""
    tta: Literal[1, 8] | None = None
    """8 averages over the flips and rotations. Default: 1, or the preset's."""


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Compute, Reading, Parallel):
    data: Path | None = None
    """A folder in the official layout. Default: rendered demo scenes."""
    preset: Preset | None = None
    """Default: paper on a GPU with real data, else quick."""
    minutes: float | None = None
    """Training time, for all members together."""
    steps: int | None = None
    """Training steps, for each member. More than a finished run took extends it."""
    batch: int | None = None
    """Patches in a step, over all processes. Default: the preset's."""
    learning_rate: float | None = None
    """Default: the preset's."""
    seed: int = 0
    """Of the starting weights and the patches."""
    micro_batch: int | None = None
    """Patches in one pass; gradients accumulate up to the recipe's batch."""
    checkpoint_activations: bool | None = None
    """Recompute each block in the backward pass, to save memory."""
    compile: bool | None = None
    """Train through torch.compile. Default: on a GPU, in runs long enough to repay it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "minutes", "steps", "batch", "learning_rate", "micro_batch")
        if self.seed < 0:
            raise ValueError(f"--seed must be zero or more, not {self.seed}.")

    @property
    def sets_budget(self) -> bool:
        return bool(self.steps or self.minutes)


@dataclass(frozen=True, kw_only=True)
class Run(TrainingOptions, InferenceOptions):
    """Train a track's members, fit their ensemble, and pack the checked zips. The same command resumes.

    Example: lfsr run --track 1 --data datasets
    """

    track: Literal[1, 2, 3]
    """1 classic, 2 efficiency, 3 large model."""
    run: Path | None = None
    """Default: runs/<data folder>-<preset>, or runs/demo."""
    model: tuple[str, ...] = ()
    """Members to train, in place of the track's own."""
    only: tuple[str, ...] = ()
    """Train just these of the members, and do not pack. Such jobs can share a run folder."""
    weights: tuple[Path, ...] = ()
    """Finished checkpoints as members. On Tracks 1 and 2 they replace the track's own."""
    trained_on: tuple[str, ...] = ()
    """Declare the sets on which the foreign checkpoints among --weights were trained from scratch."""
    external: Path | None = None
    """Track 3: more training scenes, in the official layout."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trained_on and not self.weights:
            raise ValueError("--trained-on describes the checkpoints in --weights, and there are none.")
        if any(name.endswith(".py") for name in self.model):
            raise ValueError("A track's members are built-in networks. Train a model file with `lfsr train`.")


@dataclass(frozen=True, kw_only=True)
class Pack(Output, Parallel):
    """Pack a track's checked zips from a trained run.

    Example: lfsr pack --track 3
    """

    track: Literal[1, 2, 3]
    """1 classic, 2 efficiency, 3 large model."""
    run: Path | None = None
    """Default: the latest in runs/ that can serve the track, real data before a demo."""
    data: Path | None = None
    """Where the run's data is now, if it has moved."""


@dataclass(frozen=True, kw_only=True)
class Train(TrainingOptions):
    """Train one network into RUN/weights.safetensors. The same command resumes.

    Example: lfsr train --model gtf_tiny --data datasets --run runs/tiny --minutes 10
    """

    model: str
    """gtf, gtf_tiny, lf_det, lf_det_0312, lftransmamba (also _k6, _k24), epit, distg_ssr, or your own .py file."""
    run: Path
    """The folder to train in."""
    set: tuple[str, ...] = ()
    """Change the network, as in: --set channels=64 ffn=mlp."""
    loss: Literal["l1", "ohem"] | None = None
    """Default: the preset's."""
    hard_fraction: float | None = None
    """The share of pixels that the ohem loss keeps. Default: the preset's."""


@dataclass(frozen=True, kw_only=True)
class OwnModel(InferenceOptions):
    model: Path | None = None
    """The .py file of your own network, which the weights belong to."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.model.suffix != ".py":
            raise ValueError(f"--model takes a .py file here, not {self.model}. Other weights say what they are.")


@dataclass(frozen=True, kw_only=True)
class Evaluate(OwnModel):
    """Score weights on the test scenes, beside bicubic.

    Example: lfsr evaluate --weights runs/tiny/weights.safetensors --data datasets
    """

    data: Path
    """A folder with <set>/test/<scene>.mat, or with scenes lying loose."""
    weights: tuple[Path, ...] = ()
    """Our weight files, or the authors' checkpoints."""


@dataclass(frozen=True, kw_only=True)
class Upscale(OwnModel):
    """Enlarge a light field 4x into OUT/View_u_v.png, or many into a folder each.

    Example: lfsr upscale scene.mat --weights runs/tiny/weights.safetensors --out views
    """

    input: Positional[Path]
    """A light field, as a file or a folder of views, or a folder of light fields."""
    weights: Path
    """Our weight file, or an author's checkpoint."""
    out: Path
    """The folder to write to."""


@dataclass(frozen=True, kw_only=True)
class Budget(Output):
    """Count parameters and FLOPs against Track 2's limits. The status is 1 when they are over.

    Example: lfsr budget --model gtf_tiny --tta 8
    """

    model: tuple[str, ...] = ()
    """Networks at their published size, or .py files; several count in total. Default: gtf_tiny."""
    weights: tuple[Path, ...] = ()
    """Weight files to count."""
    set: tuple[str, ...] = ()
    """Change the --model, as in: --set depth=5."""
    tta: int = 1
    """The self-ensemble's passes, which multiply the FLOPs."""

    def __post_init__(self) -> None:
        if self.tta < 1:
            raise ValueError(f"--tta must be at least 1, not {self.tta}.")
        if self.set and self.weights and not self.model:
            raise ValueError("--set changes a --model; it cannot change --weights.")


@dataclass(frozen=True, kw_only=True)
class Check(Output, Reading):
    """List every fault in a submission zip. The status is 1 when there is any.

    Example: lfsr check runs/demo/submissions/track1-val.zip --data runs/demo/data
    """

    zip: Positional[Path]
    """The zip to check."""
    data: Path
    """The folder with the challenge's inputs."""
    phase: Literal["val", "test"] | None = None
    """Default: the one in the zip's name, else whichever fits."""


@dataclass(frozen=True, kw_only=True)
class Data(Output, Reading):
    """List a folder's scenes beside the official counts, and check each. The status is 1 when any cannot be used.

    Example: lfsr data datasets
    """

    folder: Positional[Path]
    """The data folder."""


@dataclass(frozen=True, kw_only=True)
class Bench(Compute, Reading):
    """Time a tile, a training step and a whole scene, and the stages around the networks. Use a quiet machine.

    Example: lfsr bench --model epit --against BasicLFSR/model/SR/EPIT.py --only tile step
    """

    model: str = "gtf_tiny"
    """A network at its published size, or a .py file."""
    against: str | None = None
    """A second one, timed in turns. A file in BasicLFSR's convention runs as there: in fp32, with its tiling."""
    only: tuple[Literal["tile", "step", "scene", "stages"], ...] = ("tile", "step", "scene", "stages")
    """What to time."""
    patch: int = 32
    """Pixels a side of the tile, and of the step's patches."""
    batch: int | None = None
    """Patches in the step. Default: 1 on the CPU, 4 on a GPU."""
    compile: bool | None = None
    """Put the step through torch.compile. Default: on a GPU."""
    repeats: int = 5
    """Of the tile and the step; the median counts."""
    scene: Path | None = None
    """A low-resolution light field to upscale. Default: a generated one."""
    size: tuple[int, int] = (125, 125)
    """The generated scene's height and width."""
    data: Path | None = None
    """Training scenes for the stages, in the official layout. Default: generated ones, an eighth of --scenes."""
    scenes: int = 32
    """In the zip of the stages."""

    def __post_init__(self) -> None:
        _require_positive(self, "patch", "batch", "repeats", "scenes")
        if min(self.size) < 1:
            raise ValueError(f"--size must be above zero, not {self.size[0]} {self.size[1]}.")


VERBS = Run, Pack, Train, Evaluate, Upscale, Budget, Check, Data, Bench
