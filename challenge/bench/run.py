"""Run the chosen benchmarks, and lay out their figures."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch

import models
from challenge.bench.networks import Contender, add_shares, time_work
from challenge.bench.stages import stand_in, time_stages
from challenge.bench.worker import Worker
from challenge.console import Report, say
from challenge.data.datasets import require_scenes
from challenge.data.mat import write_mat
from challenge.data.scene import Layout, Scene
from challenge.options import Bench
from challenge.tasks import UPSCALE, task_of


def run_benchmarks(options: Bench) -> Report:
    contenders = [Contender(options.model, options)]
    task = task_of(models.build(options.model).config)  # a mistake should show now, and not minutes in
    if options.against == "plain":
        contenders.append(Contender(options.model, options, as_peer=True, plain=True))
    elif options.against:
        other = models.build(options.against)
        task.require(options.against, other.config)
        contenders.append(Contender(options.against, options, other.in_basiclfsr_convention))
    layout = Layout.parse(options.layout)
    if options.data:
        require_scenes(options.data, "training", layout)
    runtime, stages = contenders[0].runtime, {}

    with TemporaryDirectory(prefix="lfsr-bench-") as scratch:
        scene = Scene(options.scene or Path(scratch) / "scene.mat", layout=layout)
        height, width = task.read(scene).shape[2:4] if options.scene else options.size
        if "scene" in options.only and not options.scene:
            write_mat(scene.path, stand_in(height, width, task.signature.views_in))
        tables = []
        for work in dict.fromkeys(options.only):
            if work == "stages" and task is not UPSCALE:
                say("The stages are the challenge's, so they are not timed with this network.")
                continue
            say(f"Timing the {work}.")
            if work == "stages":
                with Worker(huge_pages=False) as worker:
                    stages = worker.call(time_stages, options, Path(scratch))
            else:
                tables.append(time_work(work, contenders, scene, Path(scratch) / "views", options.repeats))

    peak = add_shares([rows[0] for rows in tables], contenders[0])
    ratios = {
        ours["work"]: {"speed": other["seconds"] / ours["seconds"], "memory": ours["peak_bytes"] / other["peak_bytes"]}
        for ours, *others in tables
        for other in others
    }
    titles = {
        "tile": f"one {options.patch}x{options.patch} tile",
        "step": f"training step, batch {contenders[0].batch}",
        "scene": f"{width}x{height} scene, file to files",
    }
    heading = f"On {runtime}, with PyTorch {torch.__version__}. Matrix products peak at {peak / 1e9:.1f} G a second."
    sections = [heading, tables and _networks_text(tables, ratios, titles), stages and _stages_text(stages)]
    figures = {"runtime": str(runtime), "torch": torch.__version__, "peak_flops": peak, "works": titles}
    figures |= {"networks": [row for rows in tables for row in rows], "ratios": ratios, "stages": stages}
    return Report("\n\n".join(section for section in sections if section), figures)


def _networks_text(tables: Sequence[Sequence[dict[str, Any]]], ratios: dict[str, Any], titles: dict[str, str]) -> str:
    lines = {}
    for rows in tables:
        title = titles[work := rows[0]["work"]]
        for place, row in enumerate(rows):
            share = f"{row['share_of_peak']:.0%}" if "share_of_peak" in row else ""
            name = f"{'against ' * place}{Path(row['model']).name}, {row['precision']}"
            lines[title, name] = f"{row['seconds']:.4g} s", f"{row['peak_bytes'] / 1e9:.2f} GB", share
        if work in ratios:
            lines[title, "ratio"] = f"{ratios[work]['speed']:.2f}x as fast", f"{ratios[work]['memory']:.2f}x", ""
    return pd.DataFrame(lines, index=["time", "peak memory", "share of peak"]).T.to_string()


def _stages_text(stages: dict[str, Any]) -> str:
    by_hand = stages["zip_by_hand_seconds"]
    lines = {
        f"{stages['training_scenes']} .mat files to the first batch": (
            f"{stages['first_batch_seconds']:.2f} s, {stages['store_megabytes']:.0f} MB on disk"
        ),
        "Waiting for data, and logging": f"{stages['loop_overhead']:.1%} of a step of the quick preset",
        "Colouring a 500x500 scene": f"{stages['colour_seconds']:.2f} s",
        "Its PSNR and SSIM": f"{stages['scoring_seconds']:.2f} s",
        f"Writing and checking a zip of {stages['zip_scenes']} scenes": f"{stages['zip_seconds']:.1f} s",
        "The same as BMP files and `zip -r`": f"{by_hand:.1f} s" if by_hand else "there is no zip program",
        "lfsr --help": f"{stages['help_seconds']:.2f} s",
        "Peak memory of these stages": f"{stages['peak_bytes'] / 1e9:.2f} GB",
    }
    width = max(map(len, lines))
    return "\n".join(f"{name:{width}}  {figure}" for name, figure in lines.items())
