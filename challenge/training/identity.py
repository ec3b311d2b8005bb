"""Whether a folder's record and a job are the same training, apart from its length."""

from collections.abc import Iterator
from typing import Any

BUDGET = "steps", "minutes", "validations"


def differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    yield from changed_settings(old["recipe"], {key: new["recipe"][key] for key in new["recipe"] if key not in BUDGET})
    for use in ("training", "validation"):
        before, now = set(old[use].values()), set(new[use].values())
        for label in sorted(old[use].keys() | new[use].keys()):
            if old[use].get(label, "") in before - now or new[use].get(label, "") in now - before:
                state = "is new" if label not in old[use] else "has changed" if label in new[use] else "is gone"
                yield f"the {use} scene {label} {state}"


def changed_settings(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in (key for key in new if key in old and old[key] != new[key]):
        if isinstance(new[key], dict):
            yield from changed_settings(old[key], new[key])
        elif key == "digest":
            yield "the code of its model file has changed; the folder `code` there has the original"
        elif key in ("start", "teacher"):
            yield f"its {key} is another"
        else:
            yield f"{key} was {old[key]}, now {new[key]}"
