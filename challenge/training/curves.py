"""Training curves, as TensorBoard's event files. Its own writer has a thread, which a full disk would crash."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from challenge import cluster
from challenge.files import writing

_FOLDER = "tensorboard"
_GROWTH = 1.002  # of the step from one point of a curve to the next, so that days of training stay a small file


class Curves:
    def __init__(self, folder: Path, resumed_at: float) -> None:
        self.path = folder / _FOLDER / f"events.out.tfevents.{time.time_ns()}"
        self.due: dict[str, float] = {}
        # This tells readers to forget what a killed run logged after its last checkpoint.
        start = Event(step=round(resumed_at) + 1, session_log=SessionLog(status=SessionLog.START))
        self._append(Event(file_version="brain.Event:2"), start)

    def add(self, step: float, values: dict[str, float]) -> None:
        due = {tag: value for tag, value in values.items() if step >= self.due.get(tag, 0)}
        self.due |= dict.fromkeys(due, step * _GROWTH)
        if due:
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in due.items()])
            self._append(Event(step=round(step), summary=summary))

    def _append(self, *events: Event) -> None:
        if cluster.leads():
            with writing(self.path):
                self.path.parent.mkdir(exist_ok=True)
                with self.path.open("ab") as file:
                    for event in events:
                        event.wall_time = time.time()
                        RecordWriter(file).write(event.SerializeToString())


def read_curve(folder: Path, tag: str) -> list[tuple[int, float]]:
    """Steps and values; none where the files are gone."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # slow to import

    if not (folder / _FOLDER).is_dir():
        return []
    events = EventAccumulator(str(folder / _FOLDER)).Reload()
    return [(one.step, one.value) for one in events.Scalars(tag)] if tag in events.Tags()["scalars"] else []
