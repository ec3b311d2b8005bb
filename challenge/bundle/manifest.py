"""A bundle's record of its entry: all that turns inputs into results, with nothing left to choose."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from challenge.files import read_record, write_record
from challenge.inference.member import Member
from challenge.inference.mix import Mix
from challenge.inference.predict import Inference

MANIFEST = "entry.json"


def member_folder(bundle: Path, name: str) -> Path:
    return bundle / "weights" / name


def write_manifest(bundle: Path, mix: Mix, **facts: Any) -> None:
    members = [
        {
            "name": one.folder.name,
            "weight": weight,
            "precision": one.runtime.precision,
            "inference": asdict(one.inference),
        }
        for one, weight in zip(mix.members, mix.weights, strict=True)
    ]
    write_record(bundle / MANIFEST, {"members": members, "project": mix.project} | facts)


def read_manifest(bundle: Path) -> tuple[Mix, dict[str, Any]]:
    if not (bundle / MANIFEST).is_file():
        raise FileNotFoundError(f"{bundle} has no {MANIFEST}. Give the folder that `lfsr bundle` wrote.")
    record = read_record(bundle / MANIFEST)
    members = [
        Member.load(
            one["name"], member_folder(bundle, one["name"]), Inference.from_record(one["inference"]), one["precision"]
        )
        for one in record["members"]
    ]
    return Mix(members, [one["weight"] for one in record["members"]], record["project"]), record
