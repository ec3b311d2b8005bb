"""The scenes that a command trains on, and what it tells its user about them."""

from functools import partial
from pathlib import Path

from challenge import cluster
from challenge.console import say
from challenge.data.datasets import TrainingData, find_training_data, inference_scenes
from challenge.data.rendered.demo import write_demo
from challenge.data.scene import Layout
from challenge.options import TrainingOptions
from challenge.runs import RunFolder
from challenge.tasks import UPSCALE, Task

DEMO_LABEL = "DEMO: made from rendered scenes. It is no challenge entry."
UNOFFICIAL_LABEL = "No official entry: the data lacks some of the five official training sets."


def data_or_demo(options: TrainingOptions, demo: Path, task: Task) -> Path:
    if options.data is None:
        cluster.on_leader(partial(write_demo, demo, task.demo))
    return options.data or demo


def prepare_training_data(options: TrainingOptions, run: RunFolder, task: Task) -> TrainingData:
    """For training outside a track."""
    layout, root = Layout.parse(options.layout), data_or_demo(options, run.demo_data, task)
    data = find_training_data(root, layout, task.usable)
    describe_data(data, demo=options.data is None, leaves_out=True, for_challenge=task is UPSCALE)
    task.prepare(data.training, data.validation, inference_scenes(root, layout))
    return data


def describe_data(data: TrainingData, *, demo: bool, leaves_out: bool, for_challenge: bool = True) -> None:
    names = ", ".join(scene.name for scene in data.validation)
    held_out = f" held out of training ({names})" * (data.validation[0].split != "test")
    say(f"{len(data.training)} training scenes, {len(data.validation)} validation scenes{held_out}.")
    if demo or (for_challenge and not data.official):
        say(DEMO_LABEL if demo else UNOFFICIAL_LABEL)
    elif for_challenge and (odd := data.odd_counts()):
        say(f"These are not the official numbers of training scenes: {'; '.join(odd)}. See `lfsr data`.")
    if data.external and leaves_out:
        say(f"Leaving out the external sets {', '.join(sorted({scene.set for scene in data.external}))}.")
