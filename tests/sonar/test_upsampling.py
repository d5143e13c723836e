import pytest
import torch
from torch.nn import functional

from sacup.seeds import create_generator
from sacup.sonar.upsampling import upsample_bilinear


@pytest.mark.parametrize("factor", [2, 8])
def test_upsampling_equals_bilinear_interpolation(factor):
    coarse = torch.randn(2, 3, 5, 7, generator=create_generator(factor))
    size = (4 * factor + 1, 6 * factor + 1)
    expected = functional.interpolate(coarse, size, mode="bilinear", align_corners=True)
    torch.testing.assert_close(upsample_bilinear(coarse, factor, size), expected)
    last_row = upsample_bilinear(coarse, factor, (5 * factor, size[1]))[:, :, -1]
    torch.testing.assert_close(last_row, expected[:, :, -1])
