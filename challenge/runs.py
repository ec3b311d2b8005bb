"""A run folder, and the entries that it holds."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from challenge import cluster
from challenge.files import claim, read_record, write_record
from challenge.inference.predict import Inference
from challenge.options import Precision, Preset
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
    tiles: dict[str, list[int]] = field(default_factory=dict)  # sizes, of members that do not take the entry's
    overlaps: Sequence[int] = ()  # to choose among on validation, in place of the tiling's
    may_project: bool = False  # whether validation decides that too

    def inferences(self) -> list[Inference]:
        """One for each overlap, the least first."""
        tilings = (replace(self.inference.tiling, overlap=overlap) for overlap in sorted(set(self.overlaps)))
        return [replace(self.inference, tiling=tiling) for tiling in tilings] or [self.inference]

    def variants(self) -> Iterator[tuple[str, str, int]]:
        """What the ensemble weighs: each member at each of its tile sizes, with a label."""
        for name in self.members:
            sizes = self.tiles.get(name, [self.inference.tiling.size])
            yield from ((f"{name}@{size}" if len(sizes) > 1 else name, name, size) for size in sizes)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def demo_data(self) -> Path:
        return self.path / "data"

    def claim(self) -> AbstractContextManager[None]:
        """For all but training, which claims each member's folder."""
        within = "submissions", "data/**", "members/*/outputs/**"
        return claim(self.path, *within) if cluster.leads() else nullcontext()

    def member(self, name: str) -> Path:
        return self.path / "members" / name

    def weights(self, name: str) -> Path:
        return self.member(name) / WEIGHTS

    def zip(self, track: Track, phase: str) -> Path:
        return self.path / "submissions" / f"track{track.number}-{phase}.zip"

    def file(self, track: Track, ending: str) -> Path:
        return self.path / f"track{track.number}{ending}"

    def config(self, track: Track) -> Path:
        return self.file(track, "-resolved.toml")

    def _entry_path(self, track: int) -> Path:
        return self.path / f"track{track}.json"

    def save_entry(self, track: Track, entry: Entry) -> None:
        write_record(self._entry_path(track.number), asdict(entry))

    def entry(self, track: int) -> Entry | None:
        if not self._entry_path(track).exists():
            return None
        record = read_record(self._entry_path(track))
        return Entry(inference=Inference.from_record(record.pop("inference")), **record)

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


def default_run(data: Path | None, preset: Preset, variant: str | None = None) -> Path:
    return RUNS / "-".join([*([data.resolve().name, preset] if data else ["demo"]), *filter(None, [variant])])


def find_trained(number: int | None, path: Path | None) -> tuple[Track, RunFolder, Entry]:
    """The run at `path`, or else the latest that can serve, real data before a demo. By default, its last track."""
    folders = map(RunFolder, [path] if path else RUNS.glob("*/"))
    tracks = [TRACKS[number]] if number else TRACKS.values()
    found = [(track, folder, *serving) for folder in folders for track in tracks if (serving := folder.serving(track))]
    if not found:
        where, option = (f"{path} has", f" RUN={path}") if path else (f"{RUNS}/ has", "")
        raise ValueError(
            f"{where} no trained entry{f' for Track {number}' if number else ''}. "
            f"First run `make track{number or 1} DATA=...{option}`, or `lfsr run --track {number or 1}`."
        )
    return max(found, key=lambda candidate: (candidate[2].data is not None, candidate[3]))[:3]
