"""Rebuild a bundle's results from the challenge's inputs, and compare them with those that it holds."""

from pathlib import Path

import cv2
import numpy as np

from challenge.bundle.manifest import read_manifest
from challenge.console import Report
from challenge.data import store
from challenge.data.datasets import find_challenge_inputs
from challenge.data.scene import Layout
from challenge.files import atomic
from challenge.options import Reproduce
from challenge.zips import name_in_zip, write_checked_zip
from submission import open_zip

_ROUNDING = 0.1  # grey levels on average; another device's sums in 16 bits differ by less


def reproduce_results(options: Reproduce) -> Report:
    mix, record = read_manifest(options.bundle)
    results, phase = options.bundle / record["results"], record["phase"]
    if options.out.suffix.lower() != ".zip":
        raise ValueError(f"--out must name a .zip file, not {options.out}.")
    if options.out.resolve() == results.resolve():
        raise ValueError(f"{results} is what the new zip is compared with. Choose another --out.")
    scenes = find_challenge_inputs(options.data, Layout.parse(record["layout"])).get(phase, [])
    if odd := set(record["scenes"]) ^ set(map(name_in_zip, scenes)):
        raise ValueError(f"{options.data} does not hold the {phase} inputs of this bundle. They differ in {min(odd)}.")
    store.prepare([], [], scenes)
    with atomic(options.out) as temporary:
        write_checked_zip(temporary, options.out, scenes, lambda _, low: mix.upscale(low), record["label"])

    largest, mean = _differences(options.out, results)
    verdict = f"Every image is identical to that in {results}."
    if largest:
        cause = "That is the rounding of another device" if mean < _ROUNDING else "That is more than rounding explains"
        verdict = f"The images differ from {results} by {mean:.4f} of 255 on average, and {largest} at most. {cause}."
    figures = {
        "zip": str(options.out),
        "identical": not largest,
        "largest_difference": largest,
        "mean_difference": mean,
    }
    return Report(f"Wrote {options.out}. {verdict}", figures, passed=mean < _ROUNDING)


def _differences(ours: Path, theirs: Path) -> tuple[int, float]:
    differences = []
    with open_zip(ours) as new, open_zip(theirs) as old:
        for name in new.namelist():
            a, b = (cv2.imdecode(np.frombuffer(one.read(name), np.uint8), cv2.IMREAD_COLOR) for one in (new, old))
            if a is None or b is None or a.shape != b.shape:
                raise ValueError(f"{name} has another size than in {theirs}, so these are other inputs.")
            difference = cv2.absdiff(a, b)
            differences.append((difference.max(), difference.mean()))
    largest, means = np.transpose(differences)
    return int(largest.max()), float(means.mean())
