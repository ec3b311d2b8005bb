"""Applying networks to whole scenes, tile by tile."""
