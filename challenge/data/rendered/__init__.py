"""Rendered light fields: slanted, textured shapes that occlude each other, seen through an imperfect camera."""

from challenge.data.rendered.layers import render
from challenge.data.rendered.scene import random_layers, render_scene

__all__ = ["random_layers", "render", "render_scene"]
