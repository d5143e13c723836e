"""Winograd's F(4 x 4, 3 x 3) convolution (Lavin and Gray, 2016), for float32 inference on a CPU.

It needs a quarter of the multiplications of the direct convolution that torch uses there.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_OUTPUT_TILE = 4
_INPUT_TILE = 6
_INTERPOLATION_POINTS = (0, 1, -1, 2, -0.5)
# Outside these limits the transforms, or their cache misses, cost more than they save.
_MIN_CHANNEL_COUNT = 48
_MIN_TILE_COUNT = 12
_MAX_ELEMENT_COUNT = 2**21


def _create_vandermonde(coefficient_count: int) -> Tensor:
    """Return the matrix that evaluates a polynomial at the interpolation points and at infinity."""
    points = torch.tensor(_INTERPOLATION_POINTS, dtype=torch.float64)
    powers = torch.vander(points, coefficient_count, increasing=True)
    return torch.cat([powers, torch.eye(coefficient_count, dtype=torch.float64)[-1:]])


class WinogradConv2d(nn.Conv2d):
    """Equals the convolution that it is built from, up to rounding. For inference only."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__(conv.in_channels, conv.out_channels, 3, padding=1, device="meta")
        self.weight = conv.weight
        self.bias = conv.bias
        self.input_transform = _create_vandermonde(_INPUT_TILE).inverse().T.float().contiguous()
        self.output_transform = _create_vandermonde(_OUTPUT_TILE).T.float().contiguous()
        kernel_transform = _create_vandermonde(3).float()
        kernels = conv.weight.permute(2, 3, 1, 0).reshape(9, -1)
        transformed_kernels = torch.kron(kernel_transform, kernel_transform) @ kernels
        # Indexed [column point, row point], the order in which `forward` applies the transforms.
        self.transformed_weight = (
            transformed_kernels.view(_INPUT_TILE, _INPUT_TILE, conv.in_channels, -1)
            .transpose(0, 1)
            .flatten(0, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        batch_size, channel_count, height, width = features.shape
        row_count = -(-height // _OUTPUT_TILE)
        column_count = -(-width // _OUTPUT_TILE)
        if batch_size * row_count * column_count < _MIN_TILE_COUNT or features.numel() > _MAX_ELEMENT_COUNT:
            return super().forward(features)
        padding = (0, 0, 1, 1 + -width % _OUTPUT_TILE, 1, 1 + -height % _OUTPUT_TILE)
        padded_features = functional.pad(features.permute(0, 2, 3, 1), padding).contiguous()

        # Overlapping bands of rows are strided views, so the vertical transform needs no copy.
        bands = padded_features.new_empty(
            _INPUT_TILE, batch_size, row_count, padded_features.shape[2], channel_count
        )
        for index, feature_map in enumerate(padded_features):
            windows = feature_map.flatten(1).unfold(0, _INPUT_TILE, _OUTPUT_TILE).transpose(1, 2)
            destination = bands[:, index].flatten(2).transpose(0, 1)
            torch.bmm(self.input_transform.expand(row_count, -1, -1), windows, out=destination)
        tiles = bands.flatten(0, 2).unfold(1, _INPUT_TILE, _OUTPUT_TILE).permute(3, 0, 1, 2)
        tiles = self.input_transform @ tiles.reshape(_INPUT_TILE, -1)

        products = tiles.view(_INPUT_TILE**2, -1, channel_count) @ self.transformed_weight

        products = (self.output_transform @ products.view(_INPUT_TILE, -1)).view(
            _OUTPUT_TILE, _INPUT_TILE, -1
        )
        products = torch.bmm(self.output_transform.expand(_OUTPUT_TILE, -1, -1), products)
        products = products.view(_OUTPUT_TILE, _OUTPUT_TILE, batch_size, row_count, column_count, -1)
        products = products.permute(2, 3, 1, 4, 0, 5)
        outputs = torch.add(
            products, 0 if self.bias is None else self.bias, out=padded_features.new_empty(products.shape)
        )
        return outputs.flatten(3, 4).flatten(1, 2)[:, :height, :width].permute(0, 3, 1, 2)


def replace_convolutions(network: nn.Module) -> None:
    """Replace, in place, each convolution of `network` that is faster as a `WinogradConv2d`."""
    for module in list(network.modules()):
        for name, conv in list(module.named_children()):
            if (
                type(conv) is nn.Conv2d
                and (conv.kernel_size, conv.stride, conv.padding, conv.dilation) == ((3, 3), *[(1, 1)] * 3)
                and (conv.groups, conv.padding_mode) == (1, "zeros")
                and min(conv.in_channels, conv.out_channels) >= _MIN_CHANNEL_COUNT
            ):
                setattr(module, name, WinogradConv2d(conv))
