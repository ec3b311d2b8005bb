"""Published PSNR on the five benchmarks: the test splits of the official sets, scored over all 25 views."""

from collections.abc import Mapping

from challenge.data.datasets import OFFICIAL_COUNTS

# From BasicLFSR's table and the GTF paper, in the order of OFFICIAL_COUNTS.
_PSNR = {
    "Bicubic": "25.264 27.715 32.576 26.952 26.087",
    "DistgSSR": "28.992 31.380 37.563 30.994 31.649",
    "EPIT": "29.339 31.511 37.677 31.372 32.179",
    "LF-DET": "29.473 31.558 37.843 31.389 32.139",
    "GTF-Tiny with EPSW": "29.88 31.49 37.67 32.08 31.75",
    "GTF": "29.82 31.75 38.01 31.73 32.57",
    "GTF with EPSW and TTA": "30.39 31.90 38.16 32.50 32.84",
}
PUBLISHED_PSNR = {name: dict(zip(OFFICIAL_COUNTS, row.split(), strict=True)) for name, row in _PSNR.items()}
_TOLERANCE = 0.001  # dB: the last published digit


def is_benchmark(scenes_by_set: Mapping[str, int]) -> bool:
    return all(scenes_by_set.get(name) == counts["test"] for name, counts in OFFICIAL_COUNTS.items())


def bicubic_mismatches(ours: Mapping[str, float]) -> list[str]:
    """Bicubic has nothing to tune, so a difference means other data or another protocol."""
    published = PUBLISHED_PSNR["Bicubic"].items()
    return [
        f"{name} {ours[name]:.3f}, not {psnr}" for name, psnr in published if abs(ours[name] - float(psnr)) > _TOLERANCE
    ]
