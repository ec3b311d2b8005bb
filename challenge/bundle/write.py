"""Write the bundle's folder, which appears whole or not at all."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from jinja2 import Environment, PackageLoader, StrictUndefined

import models
from challenge.bundle.code import copy_code, pinned_requirements
from challenge.bundle.facts import gather_facts
from challenge.bundle.manifest import member_folder, write_manifest
from challenge.bundle.team import Team
from challenge.console import Report
from challenge.evaluation.markup import latex
from challenge.files import writing
from challenge.model_code import keep_code
from challenge.pack import Packed
from challenge.training.job import WEIGHTS
from challenge.zips import name_in_zip
from models.neighbours import imported_modules

# TeX is full of Jinja's usual braces.
_templates = partial(
    Environment,
    loader=PackageLoader("challenge.bundle"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
)


def write_bundle(packed: Packed, team: Team | None, out: Path | None) -> Report:
    out, team = out or packed.run.path / "bundles" / f"track{packed.track.number}", team or Team()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):  # its fact sheet may have been edited by hand
        raise ValueError(f"{out} exists already. Move or delete it, or choose another --out.")
    phase = "test" if "test" in packed.inputs else "val"
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".bundle-", dir=out.parent) as scratch:
            folder = Path(scratch, out.name)
            folder.mkdir()
            _add_entry(folder, packed, phase)
            _add_texts(folder, packed, phase, team)
            folder.replace(out)

    warnings = [*packed.warnings, *filter(None, [packed.label])]
    if phase == "val":
        warnings.append("The data has no NTIRE_Test_* inputs, so these are the validation inputs' results.")
    if blanks := team.blanks():
        warnings.append(f"The fact sheet and the email have blanks for what --team does not give: {', '.join(blanks)}.")
    text = (
        f"Wrote {out}. Its README.md says what each file is. Compile factsheet.tex, as the organisers want a PDF too."
    )
    return Report("\n".join([text, *warnings]), {"bundle": str(out), "phase": phase, "warnings": warnings})


def _add_entry(folder: Path, packed: Packed, phase: str) -> None:
    mix, results = packed.tuned.mix, packed.zips[phase]
    shutil.copy(results, folder)
    libraries: set[str] = set()
    for member in mix.members:
        place, config = member_folder(folder, member.folder.name), member.network.config
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(member.folder / WEIGHTS, place)
        keep_code(place, config)
        if isinstance(config, models.UserConfig):
            libraries |= imported_modules(config.path)
    scenes = [name_in_zip(scene) for scene in packed.inputs[phase]]
    facts = {"results": results.name, "phase": phase, "scenes": scenes, "label": packed.label}
    write_manifest(folder, mix, layout=packed.entry.layout, **facts)
    copy_code(folder / "code")
    (folder / "requirements.txt").write_text(pinned_requirements(libraries))


def _add_texts(folder: Path, packed: Packed, phase: str, team: Team) -> None:
    facts = gather_facts(packed, packed.inputs[phase][0]) | {"team": team, "results": packed.zips[phase].name}
    for name in _templates().list_templates(["jinja"]):
        path = folder / name.removesuffix(".jinja")
        template = _templates(finalize=latex if path.suffix == ".tex" else None).get_template(name)
        path.write_text(template.render(facts, phase=phase), encoding="utf-8", newline="\n")
