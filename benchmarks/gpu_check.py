"""Run the GPU's tests and benchmarks, the most telling first, for as long as the time lasts."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import tyro

_TIMED_OUT = 124  # the status that `timeout` gives
_OURS, _EAGER = "GTF-Tiny", "GTF-Tiny in eager fp32"


def jobs(peer: Path | None) -> dict[str, list[str]]:
    """Each is a module to run, with its arguments."""

    def bench(model: str, options: str, against: str | None = None) -> list[str]:
        rival = ["--against", f"{peer}/model/SR/{against}.py"] if peer and against else []
        return ["challenge", "bench", "--json", "--model", model, *options.split(), *rival]

    return {
        "tests": ["pytest", "-q", "-m", "gpu"],
        _EAGER: bench("gtf_tiny", "--only step --batch 8 --precision fp32 --no-compile"),
        _OURS: bench("gtf_tiny", "--only step --batch 8"),
        "LF-DET on a scene": bench("lf_det", "--only scene", "LF_DET"),
        "EPIT": bench("epit", "--only step", "EPIT"),
        "scan": ["benchmarks.scan", "--repeats", "1"],
        "DistgSSR": bench("distg_ssr", "--only step", "DistgSSR"),
        "LF-DET": bench("lf_det", "--only step", "LF_DET"),
    }


def run_within(seconds: float, commands: Mapping[str, list[str]]) -> Iterator[tuple[str, dict[str, Any]]]:
    end = time.monotonic() + seconds
    for name, command in commands.items():
        started = time.monotonic()
        limit = ["timeout", f"{max(end - started, 0.01):.2f}"]  # unlike subprocess's limit, it stops workers too
        done = subprocess.run([*limit, sys.executable, "-m", *command], capture_output=True, text=True, check=False)
        status = {0: "done", _TIMED_OUT: "out of time"}.get(done.returncode, "failed")
        result: dict[str, Any] = {"status": status, "seconds": round(time.monotonic() - started, 1)}
        if status == "done" and done.stdout.startswith("{"):
            yield name, result | {"figures": json.loads(done.stdout)}
        else:
            yield name, result | {"output": (done.stdout + done.stderr).splitlines()[-40:]}


def main(peer: Path | None = None, out: Path = Path("gpu-check.json"), seconds: float = 460) -> None:
    """Write the results to `out` after each job. `peer` is a BasicLFSR checkout to compare with."""
    if not torch.cuda.is_available():
        sys.exit(f"gpu-check: PyTorch {torch.__version__} sees no CUDA device.")
    results: dict[str, Any] = {}
    report: dict[str, Any] = {"device": torch.cuda.get_device_name(), "torch": torch.__version__, "jobs": results}
    for name, result in run_within(seconds, jobs(peer)):
        print(f"{name}: {result['status']} after {result['seconds']} s", flush=True)
        results[name] = result
        if all("figures" in results.get(job, {}) for job in (_OURS, _EAGER)):
            ours, eager = (results[job]["figures"]["networks"][0]["seconds"] for job in (_OURS, _EAGER))
            report["gtf_tiny_step_over_eager_fp32"] = eager / ours
        out.write_text(json.dumps(report, indent=2))
    sys.exit(any(result["status"] == "failed" for result in results.values()))


if __name__ == "__main__":
    tyro.cli(main)
