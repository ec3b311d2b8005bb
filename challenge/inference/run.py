"""`lfsr upscale`, `densify` and `disparity`: from a user's light fields to the files of their results."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from challenge import cluster
from challenge import options as verbs
from challenge.console import Report, progress
from challenge.data.scene import Layout, Scene
from challenge.inference.predict import predict
from challenge.inference.views import output_folders
from challenge.runtime import Runtime
from challenge.settings import make_inference
from challenge.tasks import Task
from challenge.weight_files import load_weights


def convert_scenes(
    task: Task, weights: Path, options: verbs.Upscale | verbs.Densify | verbs.Disparity, code: Sequence[Path] = ()
) -> Report:
    network, _ = load_weights([weights], code)[weights]
    task.require(weights, network.config)
    inference, runtime = make_inference(options, task), Runtime.of(network.config, options.precision)
    folders = output_folders(options.input, options.out, Layout.parse(options.layout))
    if len(folders) > 1:  # a damaged file should stop the job now, not hours in
        cluster.share_out(lambda scene: task.read(scene).shape, list(folders))

    def write(scene: Scene) -> None:
        task.convert(scene, partial(predict, network, inference=inference, runtime=runtime), folders[scene])

    cluster.share_out(write, list(folders), partial(progress, desc="Scenes", unit="scene", delay=1))
    written = {str(scene.path): str(folder) for scene, folder in folders.items()}
    return Report("\n".join(f"{path} -> {folder}" for path, folder in written.items()), {"written": written})
