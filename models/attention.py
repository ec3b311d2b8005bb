"""Self-attention over a grid of tokens, and the transformer layer of LF-DET and LFTransMamba."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.kernels.attention import attend
from models.layers import ChannelNorm, DropPath, GridConv, GridFeedForward, in_chunks


def head_width(channels: int, heads: int) -> int:
    if channels % heads:
        raise ValueError(f"{heads} attention heads do not divide {channels} channels.")
    return channels // heads


def band_mask(epis: Tensor, reach: int) -> Tensor:
    """For epipolar images (..., positions, views, c): a token sees every view, within `reach` of its position.

    With positions as the slower axis the mask is a band, and the CPU's kernel skips all that lies outside it.
    """
    length, views = epis.shape[-3:-1]
    position = torch.arange(length * views, device=epis.device) // views
    return (position[:, None] - position).abs() <= reach


class GridAttention(nn.Module):
    """Multi-head self-attention within each grid (..., rows, columns, c).

    With `reduction` above one, keys and values come from blocks of that many tokens a side.
    """

    def __init__(self, channels: int, heads: int, *, bias: bool, reduction: int = 1) -> None:
        super().__init__()
        self.head_shape = heads, head_width(channels, heads)
        self.query = nn.Linear(channels, channels, bias=bias)
        self.key_value = nn.Linear(channels, 2 * channels, bias=bias)
        self.out = nn.Linear(channels, channels, bias=bias)
        self.reduce = _Reduction(channels, reduction) if reduction > 1 else nn.Identity()

    def forward(self, grid: Tensor, mask: Tensor | None = None) -> Tensor:
        query = _as_sequences(self.query(grid)).unflatten(-1, self.head_shape)
        key_value = _as_sequences(self.key_value(self.reduce(grid))).unflatten(-1, (2, *self.head_shape))
        return self.out(attend(query, key_value, mask).reshape(grid.shape))


def _as_sequences(grid: Tensor) -> Tensor:
    return grid.flatten(-3, -2).flatten(0, -3)


class _Reduction(nn.Module):
    def __init__(self, channels: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.pool = GridConv(channels, channels, factor, stride=factor, bias=True)
        self.norm = ChannelNorm(channels)

    def forward(self, grid: Tensor) -> Tensor:
        rows, columns = (max(self.factor - side, 0) for side in grid.shape[-3:-1])
        if rows or columns:  # a view one pixel wide would supply no keys
            grid = F.pad(grid, (0, 0, 0, columns, 0, rows))
        return self.norm(self.pool(grid))


class TransformerLayer(nn.Module):
    """A pre-norm transformer layer on each grid (..., rows, columns, c), with no position encoding."""

    def __init__(self, channels: int, heads: int, *, reduction: int = 1, drop_path: float = 0.0) -> None:
        super().__init__()
        self.attention_norm = ChannelNorm(channels)
        self.attention = GridAttention(channels, heads, bias=True, reduction=reduction)
        self.feed_forward_norm = ChannelNorm(channels)
        self.feed_forward = GridFeedForward(channels, 4 * channels)
        self.drop_path = DropPath(drop_path)

    def forward(self, grid: Tensor) -> Tensor:
        return in_chunks(self._transform, grid)

    def _transform(self, grid: Tensor) -> Tensor:
        grid = grid + self.drop_path(self.attention(self.attention_norm(grid)))
        return grid + self.drop_path(self.feed_forward(self.feed_forward_norm(grid)))
