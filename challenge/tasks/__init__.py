"""What a network is for: upscaling, as in the challenge, densifying the grid of views, or finding disparity."""

from challenge.tasks.densify import Densify
from challenge.tasks.disparity import Disparity
from challenge.tasks.task import Task
from challenge.tasks.upscale import Upscale
from models import NetworkConfig

__all__ = ["DENSIFY", "DISPARITY", "UPSCALE", "Task", "task_of"]

UPSCALE, DENSIFY, DISPARITY = Upscale(), Densify(), Disparity()


def task_of(config: NetworkConfig) -> Task:
    return next(task for task in (UPSCALE, DENSIFY, DISPARITY) if task.signature == config.signature)
