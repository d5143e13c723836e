import pytest
import torch

from sacup import devices
from sacup.models.segmenter import Segmenter
from sacup.seeds import create_generator, seed_global_rng
from sacup.training.optimizers import Muon, orthogonalize_matrix


@pytest.mark.parametrize("bf16", [True, False])
@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_orthogonalize_matrix_equalizes_singular_values_and_preserves_vectors(monkeypatch, shape, bf16):
    monkeypatch.setattr(devices, "has_bf16", lambda _: bf16)
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=create_generator(0)), full_matrices=False)
    matrix = left * torch.logspace(-4, -3, 16) @ right
    projection = left.T @ orthogonalize_matrix(matrix).float() @ right.T
    assert 0.6 < projection.diagonal().min() < projection.diagonal().max() < 1.25
    assert (projection - projection.diagonal().diag()).abs().max() < 0.1


@pytest.mark.parametrize("model", ["unet", "deeplabv3plus"])
def test_muon_step_moves_every_weight_against_its_gradient(create_group, frames, model):
    with seed_global_rng(0):
        architecture = create_group("model", f"model={model}", "model.pretrained=false")
        segmenter = Segmenter(architecture, frames.classes, 40.0, 40.0, 255)
        segmenter(frames.images[:4]).square().mean().backward()
    snapshots = {weight: (weight.detach().clone(), weight.grad.clone()) for weight in segmenter.parameters()}
    Muon(segmenter, lr=1e-3, weight_decay=0).step()
    for weight, (initial_weight, gradient) in snapshots.items():
        assert ((weight - initial_weight) * gradient).sum() < 0 or not gradient.any()
