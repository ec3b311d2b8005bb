"""What each verb takes. Docstrings and comments here are the command line's help, so this file imports no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import FlagCreatePairsOff, Positional, Suppress

from challenge.member_options import MemberOptions

Preset = Literal["quick", "fast", "paper"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]
Scheme = Literal["even", "centres", "basiclfsr", "epsw"]
Markup = Literal["text", "csv", "markdown", "latex"]
Study = Literal["architecture", "width", "feed-forward", "loss", "inference"]
TrackNumber = Literal[1, 2, 3]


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
    """auto is bf16 where the hardware has it, fp16 on older GPUs, and fp32 for a network that needs it."""


@dataclass(frozen=True, kw_only=True)
class TilingOptions(Compute, Reading, Parallel):
    tiling: Scheme | None = None
    """even blends a few tiles, centres cuts between them, basiclfsr matches published scores, epsw is GTF's.
    Default: for upscaling even, or the preset's; else centres."""
    tile: int | None = None
    """Input pixels a side. Default: for upscaling 32, else the tiling's own."""
    overlap: int | None = None
    """Pixels that neighbouring tiles share. Default: the tiling's own."""
    tta: Literal[1, 8] | None = None
    """8 averages over the flips and rotations. Default: 1, or the preset's."""


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(TilingOptions):
    project: bool | None = None
    """Correct the output so that it shrinks to exactly the input. Default: off; a track chooses on validation."""


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Compute, Reading, Parallel):
    data: Path | None = None
    """A folder in the official layout. Default: rendered demo scenes."""
    preset: Preset | None = None
    """quick suits a CPU; fast has published sizes and our recipe. Default: paper on a GPU with data, else quick."""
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
class Sources(TrainingOptions):
    pretrain: float | None = None
    """The share of the budget to spend on rendered scenes first, up to 1. Only Track 3 allows it, and with quick
    and --data its default is 0.5."""
    start: Path | None = None
    """A checkpoint to fine-tune. Only Track 3 allows it."""
    teacher: tuple[Path, ...] = ()
    """Distil the mean of these weight files, or of a run folder's Track 1 members."""


@dataclass(frozen=True, kw_only=True)
class Run(Sources, InferenceOptions):
    """Train a track's members, fit their ensemble, and pack the checked zips. The same command resumes.

    Example: lfsr run --track 1 --data datasets
    """

    track: TrackNumber | None = None
    """1 classic, 2 efficiency, 3 large model. Required, unless the config has it."""
    config: Path | None = None
    """A TOML file that describes the entry. Options given here override it."""
    dry_run: FlagCreatePairsOff[bool] = False
    """Only show the stages, what is done, and the time, memory and disk that the rest needs."""
    run: Path | None = None
    """Default: runs/<data folder>-<preset>, or runs/demo; a config's name is added."""
    model: tuple[str, ...] = ()
    """Members to train, in place of the track's own: names of networks, or your own .py files."""
    only: tuple[str, ...] = ()
    """Train just these of the members, and do not pack. Such jobs can share a run folder."""
    weights: tuple[Path, ...] = ()
    """Finished checkpoints as members. On Tracks 1 and 2 they replace the track's own."""
    trained_on: tuple[str, ...] = ()
    """Declare the sets on which the foreign checkpoints among --weights were trained from scratch."""
    external: Path | None = None
    """Track 3: more training scenes, in the official layout."""
    overlaps: tuple[int, ...] = ()
    """Overlaps to choose among on validation. Default: with even tiling, its own and twice that."""
    members: Suppress[dict[str, MemberOptions]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overlaps and self.overlap is not None:
            raise ValueError("Give --overlap to fix the overlap, or --overlaps to choose one, but not both.")
        if self.trained_on and not self.weights:
            raise ValueError("--trained-on describes the checkpoints in --weights, and there are none.")


@dataclass(frozen=True, kw_only=True)
class TrainedRun(Output, Parallel):
    run: Path | None = None
    """Default: the latest in runs/ that can serve the track, real data before a demo."""
    data: Path | None = None
    """Where the run's data is now, if it has moved."""


@dataclass(frozen=True, kw_only=True)
class Pack(TrainedRun):
    """Pack a track's checked zips from a trained run.

    Example: lfsr pack --track 3
    """

    track: TrackNumber
    """1 classic, 2 efficiency, 3 large model."""


@dataclass(frozen=True, kw_only=True)
class Report(TrainedRun):
    """Rebuild a run's HTML report, after bringing its zips up to date.

    Example: lfsr report --run runs/demo
    """

    track: TrackNumber | None = None
    """Default: the one that was run last."""


@dataclass(frozen=True, kw_only=True)
class Bundle(TrainedRun):
    """Write what the organisers ask for: the results, weights, code, a command that reproduces them, a fact sheet.

    Example: lfsr bundle --track 2 --team team.toml
    """

    track: TrackNumber
    """1 classic, 2 efficiency, 3 large model."""
    team: Path | None = None
    """A TOML file with the team's name and members. Without it, the fact sheet has blanks."""
    out: Path | None = None
    """A new folder. Default: RUN/bundles/trackN."""


@dataclass(frozen=True, kw_only=True)
class Reproduce(Output):
    """Rebuild a bundle's results from the challenge's inputs, and compare. The status is 1 when they differ.

    Example: lfsr reproduce runs/demo/bundles/track1 --data runs/demo/data --out reproduced.zip
    """

    bundle: Positional[Path]
    """The folder that `lfsr bundle` wrote."""
    data: Path
    """The folder with the challenge's inputs."""
    out: Path = Path("reproduced.zip")
    """The zip to write."""


@dataclass(frozen=True, kw_only=True)
class Train(Sources):
    """Train one network into RUN/weights.safetensors. The same command resumes.

    Example: lfsr train --model gtf_tiny --data datasets --run runs/tiny --minutes 10
    """

    model: str | None = None
    """parallax, gtf, gtf_tiny, lf_det, lf_det_0312, lftransmamba (also _k6, _k24), epit, distg_ssr, distg_asr,
    distg_disp, or your own .py file. Required, unless --start has one of our networks."""
    run: Path
    """The folder to train in."""
    set: tuple[str, ...] = ()
    """Change the network, as in: --set channels=64 ffn=mlp."""
    loss: Literal["l1", "ohem"] | None = None
    """Default: the preset's."""
    hard_fraction: float | None = None
    """The share of pixels that the ohem loss keeps. Default: the preset's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.model or self.start):
            raise ValueError("Which network? Give --model, or a checkpoint with --start.")


@dataclass(frozen=True, kw_only=True)
class OwnModel(InferenceOptions):
    model: tuple[Path, ...] = ()
    """The .py files of your own networks, which the weights belong to."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if odd := [path for path in self.model if path.suffix != ".py"]:
            raise ValueError(f"--model takes a .py file here, not {odd[0]}. Other weights say what they are.")


@dataclass(frozen=True, kw_only=True)
class Evaluate(OwnModel):
    """Score weights, or another tool's outputs, on the test scenes, beside bicubic or their task's baseline.

    Example: lfsr evaluate --weights runs/tiny/weights.safetensors --data datasets
    """

    data: Path
    """A folder with <set>/test/<scene>.mat, or with scenes lying loose."""
    weights: tuple[Path, ...] = ()
    """Our weight files, or the authors' checkpoints."""
    outputs: tuple[Path, ...] = ()
    """Folders or zips of upscaled views from any tool, with a folder for each scene."""
    format: Markup = "text"
    """Of the table."""
    by: Literal["set", "scene"] | None = None
    """What the table's columns are. Default: sets; as text, scenes too."""


@dataclass(frozen=True, kw_only=True)
class Ablate(TrainingOptions):
    """Rerun the GTF paper's studies under one budget, and set its gains beside ours. The same command resumes.

    Example: lfsr ablate --data datasets --steps 300 --study loss inference
    """

    run: Path | None = None
    """Default: runs/<data folder>-<preset>-ablation."""
    minutes: float | None = None
    """Training time, for each variant and seed."""
    study: tuple[Study, ...] = ()
    """Default: all."""
    seeds: int = 3
    """Trainings of each variant, with the seeds from --seed on."""
    crop: int | None = None
    """Score the middle of each scene, of so many input pixels a side. Default: 48 for quick, else whole scenes."""
    format: Markup = "text"
    """Of the table."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "seeds", "crop")


@dataclass(frozen=True, kw_only=True)
class Upscale(OwnModel):
    """Enlarge a light field 4x into OUT/View_u_v.png, or many into a folder each.

    Example: lfsr upscale scene.mat --out views
    """

    input: Positional[Path]
    """A light field, as a file or a folder of views, or a folder of light fields."""
    out: Path
    """The folder to write to."""
    weights: Path | None = None
    """Our weight file, or an author's checkpoint. Default: a small network that was trained on rendered scenes."""


@dataclass(frozen=True, kw_only=True)
class Densify(TilingOptions):
    """Make 7x7 views from the four corner ones, into OUT/View_u_v.png, or for many scenes into a folder each.

    Example: lfsr densify corners --weights runs/asr/weights.safetensors --out views
    """

    input: Positional[Path]
    """2x2 views, or a light field whose central 7x7 views give the corners, or a folder of either."""
    weights: Path
    """Of distg_asr: our weight file, or its authors' checkpoint."""
    out: Path
    """The folder to write to."""


@dataclass(frozen=True, kw_only=True)
class Disparity(TilingOptions):
    """Estimate the central view's disparity into OUT/disparity.pfm and .png, or for many scenes into a folder each.

    Example: lfsr disparity cotton --weights runs/disp/weights.safetensors --out depth
    """

    input: Positional[Path]
    """A light field of 9x9 views or more, as a file or a folder of views, or a folder of light fields."""
    weights: Path
    """Of distg_disp: our weight file, or its authors' checkpoint."""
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
    """A second one, timed in turns. A file in BasicLFSR's convention runs as there: in fp32, with its tiling.
    `plain` is the same network run in that way, on PyTorch's own operators."""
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
    """A light field for the network to work on. Default: a generated one."""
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


VERBS = [Run, Pack, Report, Bundle, Reproduce, Train, Evaluate, Upscale, Densify, Disparity]
VERBS += [Ablate, Budget, Check, Data, Bench]
