import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import profiling  # noqa: F401  # which makes fvcore importable

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LFSR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def samples():
    """The folder that holds the sample `datasets` and `weights`."""
    if "LFSR_SAMPLES" not in os.environ:
        pytest.skip("LFSR_SAMPLES is not set")
    return Path(os.environ["LFSR_SAMPLES"])
