"""`lfsr evaluate`: score networks and saved outputs beside their task's baseline."""

from contextlib import ExitStack
from functools import partial

from torch import Tensor

import models
from challenge import options as verbs
from challenge.console import Report
from challenge.data.scene import Layout, Scene
from challenge.data.store import Pair
from challenge.evaluation.outputs import saved_outputs
from challenge.evaluation.score_table import score_report
from challenge.evaluation.scoring import Method, score
from challenge.inference.predict import predict
from challenge.runtime import Runtime
from challenge.settings import make_inference
from challenge.tasks import UPSCALE, task_of
from challenge.tracks import count_network
from challenge.weight_files import load_weights


def run_evaluation(options: verbs.Evaluate) -> Report:
    loaded = load_weights(options.weights, options.model)
    task = task_of(loaded[options.weights[0]][0].config) if loaded and not options.outputs else UPSCALE
    for path, (network, _) in loaded.items():
        task.require(path, network.config)
    scenes, inference = task.scenes_to_score(options.data, Layout.parse(options.layout)), make_inference(options, task)
    runtimes = {network: Runtime.of(network.config, options.precision) for network, _ in loaded.values()}

    def apply(network: models.Network, _: Scene, pair: Pair) -> Tensor:
        return predict(network, pair.given, inference, runtimes[network])

    with ExitStack() as stack:
        saved = {str(path): Method(stack.enter_context(saved_outputs(path, scenes))) for path in options.outputs}
        networks = {
            str(path): Method(partial(apply, network), provenance, count_network(network.config, inference.passes))
            for path, (network, provenance) in loaded.items()
        }
        methods = {task.baseline_name: Method(lambda _, pair: task.baseline(pair))} | networks | saved
        rows = score(task, methods, scenes)
    devices = " or ".join(dict.fromkeys(map(str, runtimes.values())))
    protocol = [f"networks with {inference}, on {devices}"] * bool(networks)
    protocol += ["saved outputs by the Y of their images, as rounded there"] * bool(saved)
    counts = {name: method.counts for name, method in networks.items() if method.counts}
    return score_report(task, rows, counts, protocol, options.format, options.by)
