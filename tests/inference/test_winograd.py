import pytest
import torch
from torch import nn

from sacup import seeds
from sacup.inference.winograd import WinogradConv2d, replace_convolutions


@pytest.mark.parametrize("seed", range(20))
def test_winograd_at_random_shapes_equals_direct_convolution(seed):
    with seeds.seed_global_rng(seed), torch.no_grad():
        batch_size, in_channels, out_channels = torch.randint(1, 6, (3,)).tolist()
        conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=seed % 3 > 0)
        features = torch.randn(batch_size, in_channels, *torch.randint(1, 40, (2,)).tolist())
        if seed % 2:
            features = features.contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(WinogradConv2d(conv)(features), conv(features), atol=5e-5, rtol=0)


def test_replace_convolutions_skips_unsupported_layers():
    unsupported_options = [
        {"stride": 2},
        {"dilation": 2},
        {"groups": 2},
        {"padding_mode": "reflect"},
        {"padding": 0},
    ]
    network = nn.Sequential(
        *(nn.Conv2d(48, 48, 3, **{"padding": 1, **options}) for options in [{}, *unsupported_options])
    )
    replace_convolutions(network.requires_grad_(False))
    assert [type(layer) for layer in network] == [WinogradConv2d, *[nn.Conv2d] * len(unsupported_options)]
