import pytest
import torch

import models
from models import weights


@pytest.fixture
def network():
    return models.build("gtf_tiny", depth=1, input_gain=4.0, diagonal="true").eval()


def test_a_file_restores_the_function_and_the_provenance(network, tmp_path):
    provenance = models.Provenance(training_sets=["EPFL"], recipe={"batch": 1}, commit="abc")
    models.save(network, tmp_path / "w.safetensors", provenance)
    loaded, origin = models.load_with_provenance(tmp_path / "w.safetensors")
    luma = torch.rand(1, 5, 5, 4, 5)
    assert torch.equal(loaded(luma), network(luma))
    assert origin == provenance


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[: len(data) // 2] + bytes(64) + data[len(data) // 2 + 64 :], "damaged"),
        (lambda data: b"<html>Not found</html>", "web page"),
    ],
)
@pytest.mark.parametrize("name", ["w.safetensors", "w.pth"])
def test_damage_is_reported_with_the_files_name(network, damage, cause, name, tmp_path):
    path = tmp_path / name
    models.save(network, path) if name == "w.safetensors" else torch.save({"a": torch.rand(9999)}, path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        models.load(path)


def test_a_later_format_is_refused(network, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(weights, "FORMAT_VERSION", 99)
        models.save(network, tmp_path / "w.safetensors")
    with pytest.raises(ValueError, match="version 99"):
        models.load(tmp_path / "w.safetensors")
