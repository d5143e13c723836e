import pytest
import torch
from torch.nn import functional

from sacup.seeds import create_generator
from sacup.training.losses import CrossEntropyDiceLoss


@pytest.mark.parametrize("seed", range(3))
def test_loss_and_gradient_match_definitions(seed):
    generator = create_generator(seed)
    logits = torch.randn(3, 5, 8, 6, generator=generator, requires_grad=True)
    labels = torch.tensor([0, 0, 1, 3, 255])[torch.randint(5, (3, 8, 6), generator=generator)]
    probabilities = logits.softmax(dim=1).movedim(1, -1)[labels != 255]
    one_hot = functional.one_hot(labels[labels != 255], 5)
    dice = 1 - (2 * (probabilities * one_hot).sum(dim=0) + 1) / ((probabilities + one_hot).sum(dim=0) + 1)
    expected = {
        "cross_entropy": functional.cross_entropy(logits, labels, ignore_index=255),
        "dice": dice[[0, 1, 3]].mean(),
    }
    expected["loss"] = expected["cross_entropy"] + 2 * expected["dice"]
    actual = CrossEntropyDiceLoss(dice_weight=2)(logits, labels)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(3 * terms["loss"], logits) for terms in (actual, expected))
    )
