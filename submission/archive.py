"""Open a zip that anything may have written, in bounded time and memory. Faults are ValueErrors without its name."""

import zipfile
import zlib
from pathlib import Path

_MOST_ENTRIES = 100_000  # an entry for the challenge has 800 files
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError, OverflowError


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE as error:
        raise ValueError(f"not a readable zip file: {error}") from error
    if (entries := len(archive.infolist())) > _MOST_ENTRIES:
        archive.close()
        raise ValueError(f"it has {entries:,} entries, past the limit of {_MOST_ENTRIES:,}")
    return archive


def unpack(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    """An entry's first `most` bytes. The rest is never expanded."""
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile cannot bound the others
        raise ValueError("is compressed by an unusual method; make the zip with deflate, every tool's default")
    try:
        with archive.open(entry) as file:
            return file.read(most)
    except (*_DAMAGE, OSError) as error:  # a damaged offset makes a seek fail
        raise ValueError(f"cannot be unpacked ({error})") from error
