"""The command line: the only place that parses arguments or sets an exit status."""

import json
import os
import shlex
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec

from challenge.stopping import Stopped, handling_signals

_GRACE_SECONDS = 6  # on a busy machine, processes that start together drift apart by seconds


def main(arguments: Sequence[str] | None = None) -> int:
    if not (find_spec("tyro") and find_spec("torch")):
        return _fail(f"{sys.executable} lacks lfsr's libraries. Run `make setup`, then `source .venv/bin/activate`.")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with handling_signals():
            return _run(arguments)
    except (ValueError, OSError) as error:
        # The first process to exit ends the others. So a fault that all meet is told once, and before its effects.
        time.sleep(_GRACE_SECONDS * (_is_follower() + 2 * (isinstance(error, ConnectionError) and _under_torchrun())))
        return _fail(str(error))
    except Stopped as stop:
        command = shlex.join([sys.executable, "-m", "challenge", *arguments])
        again = "the same torchrun command" if _under_torchrun() and "--gpus" not in command else command
        return stop.status if _is_follower() else _fail(f"stopped. To resume, run: {again}", stop.status)


def _under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def _is_follower() -> bool:
    return _under_torchrun() and os.environ["RANK"] != "0"


def _run(arguments: Sequence[str]) -> int:
    import tyro

    from challenge import console, options
    from challenge.allocator import use_huge_pages

    chosen = tyro.extras.subcommand_cli_from_dict(
        {verb.__name__.lower(): verb for verb in options.VERBS},
        prog="lfsr",
        description="Train, check and pack entries for the NTIRE light field super-resolution challenge.",
        args=[os.path.expanduser(word) for word in arguments],  # noqa: PTH111  # zsh leaves `make DATA=~/x` as it is
        config=(tyro.conf.DisallowNone,),
    )
    if isinstance(chosen, options.Run) and chosen.config:
        from challenge.config import with_config

        flags = (word.partition("=")[0] for word in arguments if word.startswith("--"))
        chosen = with_config(chosen, {flag[2:].replace("-", "_").removeprefix("no_") for flag in flags})
    if isinstance(chosen, options.Parallel) and chosen.gpus > 1 and not _under_torchrun():
        from challenge.launch import launch

        return launch(chosen.gpus, arguments)

    console.silent = _is_follower()
    use_huge_pages(not isinstance(chosen, options.TrainingOptions))
    import torch  # only now, because it takes seconds

    from challenge import cluster, commands

    try:
        with cluster.joined():
            report = getattr(commands, type(chosen).__name__.lower())(chosen)
    except (MemoryError, torch.OutOfMemoryError):
        return _fail("out of memory. In training, add --micro-batch 1 --checkpoint-activations; else lower --tile.")
    if not _is_follower():
        print(json.dumps(report.figures, indent=2) if chosen.json else report.text)
    return 0 if report.passed else 1


def _fail(message: str, status: int = 2) -> int:
    print(f"lfsr: {message}", file=sys.stderr)
    return status
