"""The command line: the only place that parses arguments or sets an exit status."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec


def main(arguments: Sequence[str] | None = None) -> int:
    if not (find_spec("tyro") and find_spec("torch")):
        return _fail(f"{sys.executable} lacks lfsr's libraries. Run `make setup`, then `source .venv/bin/activate`.")
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except (ValueError, OSError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("interrupted. The same command resumes.", status=130)


def _run(arguments: Sequence[str]) -> int:
    import tyro

    from challenge import options
    from challenge.allocator import use_huge_pages

    chosen = tyro.extras.subcommand_cli_from_dict(
        {verb.__name__.lower(): verb for verb in options.VERBS},
        prog="lfsr",
        description="Train, check and pack entries for the NTIRE light field super-resolution challenge.",
        args=[os.path.expanduser(word) for word in arguments],  # noqa: PTH111  # zsh leaves `make DATA=~/x` as it is
        config=(tyro.conf.DisallowNone,),
    )

    use_huge_pages(not isinstance(chosen, options.TrainingOptions))
    import torch  # only now, because it takes seconds

    from challenge import commands

    try:
        report = getattr(commands, type(chosen).__name__.lower())(chosen)
    except (MemoryError, torch.OutOfMemoryError):
        return _fail("out of memory. In training, add --micro-batch 1 --checkpoint-activations; else lower --tile.")
    print(json.dumps(report.figures, indent=2) if chosen.json else report.text)
    return 0 if report.passed else 1


def _fail(message: str, status: int = 2) -> int:
    print(f"lfsr: {message}", file=sys.stderr)
    return status
