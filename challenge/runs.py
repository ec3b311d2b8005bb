"""A run folder, and the entries that it holds."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from challenge import cluster
from challenge.files import claim, read_record, write_record
from challenge.inference.tiling import Tiling
from challenge.inference.upscale import Inference
from challenge.options import Precision
from challenge.tracks import TRACKS, Track
from challenge.training.job import WEIGHTS

RUNS = Path("runs")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A track's trained members, and all else that packing needs."""

    members: list[str]
    data: str | None  # None is the run's own demo scenes
    inference: Inference
    precision: Precision
    layout: Sequence[str] = ()  # the words of --layout


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def demo_data(self) -> Path:
        return self.path / "data"

    def claim(self) -> AbstractContextManager[None]:
        """For all but training, which claims each member's folder."""
        return claim(self.path, "submissions", "data/**", "members/*/outputs/**") if cluster.leads() else nullcontext()

    def member(self, name: str) -> Path:
        return self.path / "members" / name

    def weights(self, name: str) -> Path:
        return self.member(name) / WEIGHTS

    def zip(self, track: Track, phase: str) -> Path:
        return self.path / "submissions" / f"track{track.number}-{phase}.zip"

    def _entry_path(self, track: int) -> Path:
        return self.path / f"track{track}.json"

    def save_entry(self, track: Track, entry: Entry) -> None:
        write_record(self._entry_path(track.number), asdict(entry))

    def entry(self, track: int) -> Entry | None:
        if not self._entry_path(track).exists():
            return None
        record = read_record(self._entry_path(track))
        inference = record.pop("inference")
        return Entry(inference=Inference(**inference | {"tiling": Tiling(**inference["tiling"])}), **record)

    def require_kind(self, *, demo: bool) -> None:
        """A demo and real data never share a folder, where one's zips would replace the other's."""
        if any(entry and (entry.data is None) != demo for entry in map(self.entry, TRACKS)):
            holds, fix = ("real data", "Give DATA= or --data") if demo else ("the demo", "Leave out the data")
            raise ValueError(f"{self.path} holds a run on {holds}. {fix}, or choose a new folder with RUN= or --run.")

    def remember_data(self, location: str) -> None:
        for number, track in TRACKS.items():
            if entry := self.entry(number):
                self.save_entry(track, replace(entry, data=location))

    def serving(self, track: Track) -> tuple[Entry, float] | None:
        """The track's own entry, else the one that it may reuse, with the time when that was last run."""
        for number in filter(None, (track.number, track.reuses)):
            if entry := self.entry(number):
                return entry, self._entry_path(number).stat().st_mtime
        return None


def find_trained(track: Track, path: Path | None) -> tuple[RunFolder, Entry]:
    """The run at `path`; without one, the latest that can serve the track, real data before a demo."""
    folders = map(RunFolder, [path] if path else RUNS.glob("*/"))
    found = [(folder, *serving) for folder in folders if (serving := folder.serving(track))]
    if not found:
        where, option = (f"{path} has", f" RUN={path}") if path else (f"{RUNS}/ has", "")
        raise ValueError(
            f"{where} no trained entry for Track {track.number}. "
            f"First run `make track{track.number} DATA=...{option}`, or `lfsr run --track {track.number}`."
        )
    folder, entry, _ = max(found, key=lambda candidate: (candidate[1].data is not None, candidate[2]))
    return folder, entry
