"""Light fields: finding, reading, resizing, storing, sampling and rendering them."""
