"""A member's own copy of a user's model file, which its weights need."""

from pathlib import Path
from tempfile import TemporaryDirectory

import models
from challenge.files import atomic, read_record, write_record
from models.neighbours import import_folders, source_files

_CODE = "code.json"


def model_file(folder: Path) -> Path | None:
    """The member's own copy of the user's model file, if it has one."""
    return folder / read_record(folder / _CODE)["file"] if (folder / _CODE).exists() else None


def keep_code(folder: Path, config: models.NetworkConfig) -> None:
    """Copy a user's model file and what it imports, so that the member outlives later edits of them."""
    if not isinstance(config, models.UserConfig):
        (folder / _CODE).unlink(missing_ok=True)
        return
    home = import_folders(config.path)[-1]
    copies = {source: Path("code", source.relative_to(home)) for source in source_files(config.path)}
    for source, copy in copies.items():
        with atomic(folder / copy) as temporary:
            temporary.write_bytes(source.read_bytes())
    write_record(folder / _CODE, {"file": copies[config.path].as_posix()})


def require_portable(config: models.UserConfig) -> None:
    """A track packs from the copy, so a file that needs more beside it should fail before it trains."""
    models.build(config)
    with TemporaryDirectory(prefix="lfsr-") as scratch:
        keep_code(Path(scratch), config)
        try:
            models.build(str(model_file(Path(scratch))))
        except ValueError as error:
            cause = str(error).replace(str(Path(scratch).resolve() / "code"), "...")
            raise ValueError(
                f"{config.path} fails when copied with only the Python files that it imports, as a track keeps it. "
                f"Move what else it reads into the code, or name that by an absolute path. ({cause})"
            ) from error
