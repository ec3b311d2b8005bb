"""A small network of your own. `build()` gives a module that maps luma (b, 5, 5, h, w) to (b, 5, 5, 4h, 4w)."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

VIEWS, SCALE = 5, 4


class RowMixer(nn.Module):
    """Convolves each row of views as one image, then each column."""

    def __init__(self, channels: int = 16, hidden: int = 64, depth: int = 4) -> None:
        super().__init__()
        row = VIEWS * channels
        self.stem = nn.Conv2d(1, channels, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(row, hidden, 3, padding=1), nn.GELU(), nn.Conv2d(hidden, row, 1))
            for _ in range(depth)
        )
        self.head = nn.Conv2d(channels, SCALE**2, 3, padding=1, bias=False)
        nn.init.zeros_(self.head.weight)  # so that training starts from bicubic

    def forward(self, luma: Tensor) -> Tensor:
        views = rearrange(luma, "b u v h w -> (b u v) 1 h w")
        rows = rearrange(self.stem(4 * views - 2), "(n v) c h w -> n (v c) h w", v=VIEWS)
        for block in self.blocks:
            for _ in range(2):  # transposing twice restores the layout
                rows = rearrange(rows + block(rows), "(b u) (v c) h w -> (b v) (u c) w h", u=VIEWS, v=VIEWS)
        detail = F.pixel_shuffle(self.head(rearrange(rows, "n (v c) h w -> (n v) c h w", v=VIEWS)), SCALE)
        large = F.interpolate(views, scale_factor=SCALE, mode="bicubic") + 0.1 * detail
        return rearrange(large, "(b u v) 1 h w -> b u v h w", u=VIEWS, v=VIEWS)


def build() -> nn.Module:
    return RowMixer()
