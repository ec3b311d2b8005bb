"""Upscaling whole scenes, tile by tile."""
