"""`--gpus N`: run the same command under torchrun's agent, on this machine."""

import logging
import os
import sys
from collections.abc import Sequence

import torch
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from challenge.cluster import require_gpus
from challenge.console import say


def launch(processes: int, arguments: Sequence[str]) -> int:
    """Returns the exit status. The processes have printed their own messages."""
    require_gpus(processes)
    if not torch.cuda.is_available():
        say(f"There is no GPU, so {processes} processes share the CPU.")
    os.environ.setdefault("OMP_NUM_THREADS", str(max(torch.get_num_threads() // processes, 1)))
    logging.disable(logging.ERROR)  # the agent would add a report to each of those messages
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=processes,
        rdzv_backend="c10d",
        rdzv_endpoint="localhost:0",
        local_addr="localhost",
        max_restarts=0,
    )
    try:
        elastic_launch(config, sys.executable)("-m", "challenge", *arguments)
    except SignalException as stop:
        return 128 + stop.sigval
    except ChildFailedError as error:
        statuses = [failure.exitcode for failure in error.failures.values()]
        if max(statuses) < 0:
            raise ValueError(f"a process was killed by signal {-max(statuses)}. The same command resumes.") from error
        return max(statuses)
    return 0
