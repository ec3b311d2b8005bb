"""A member's last two checkpoints."""

import io
from pathlib import Path
from typing import Any

import torch

from challenge.files import FORMAT_VERSION, atomic, without_version
from models.weights import read_checkpoint

LATEST, PREVIOUS = "checkpoint.pt", "checkpoint-previous.pt"


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.latest, self.previous = folder / LATEST, folder / PREVIOUS
        self.fault: str | None = None  # of the latest, where `read` fell back

    def exist(self) -> bool:
        return self.latest.exists() or self.previous.exists()

    def read(self) -> dict[str, Any]:
        faults = []
        for path in (self.latest, self.previous):
            try:
                state = read_checkpoint(path)
            except (ValueError, FileNotFoundError) as error:
                faults.append(f"{path}: {error if path.exists() else 'the file is missing'}.")
            else:
                self.fault = faults[0] if faults else None
                return without_version(state, path)
        raise ValueError(
            f"{' '.join(faults)} Training never restarts over trained weights: "
            "restore a checkpoint from a copy, or choose a new run folder. Nothing was changed."
        )

    def write(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()  # torch.save would report a full disk as an internal error
        torch.save({"format_version": FORMAT_VERSION} | state, buffer)
        with atomic(self.latest, None if self.fault else self.previous) as temporary:
            temporary.write_bytes(buffer.getbuffer())
        self.fault = None
