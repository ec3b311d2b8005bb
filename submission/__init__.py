"""Write and check the official zip. Light fields are arrays (u, v, h, w, RGB); a scene is "Real/01" or the like."""

from submission.archive import open_zip, unpack
from submission.check import check_zip
from submission.write import encode_view, write_zip

__all__ = ["check_zip", "encode_view", "open_zip", "unpack", "write_zip"]
