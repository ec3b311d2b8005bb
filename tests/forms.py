"""Write an 8-bit light field (u, v, h, w, RGB) in each form that users have. Each writer returns the path."""

import cv2
import h5py
import numpy as np
import scipy.io
import tifffile
import torch
from PIL import Image
from skimage.color import rgb2ycbcr

from challenge.data.bicubic import enlarge, shrink


def named(stem, suffix):
    return stem.with_name(stem.name + suffix)


def deep(lf):
    return lf.astype(np.uint16) * 257


def with_alpha(image):
    alpha = np.arange(image[..., 0].size).reshape(image.shape[:-1]).astype(image.dtype)
    return np.concatenate([image, alpha[..., None]], axis=-1)


def pillow(path, image):
    Image.fromarray(image).save(path)


def png_16(path, image):
    path.write_bytes(cv2.imencode(".png", with_alpha(deep(image))[..., [2, 1, 0, 3]])[1].tobytes())


def tiff_with_alpha(path, image):
    tifffile.imwrite(path, with_alpha(image), photometric="rgb", extrasamples=["unassalpha"], compression="lzw")


def tiff_16_planes(path, image):
    tifffile.imwrite(path, np.moveaxis(deep(image), -1, 0), photometric="rgb", planarconfig="separate")


def views(name, save=pillow):
    def write(stem, lf):
        stem.mkdir()
        for u, v in np.ndindex(lf.shape[:2]):
            save(stem / name(u, v, lf.shape[1]), lf[u, v])
        for junk in (".DS_Store", "._View_0_0.png", "Thumbs.db"):
            (stem / junk).write_bytes(b"\0\5\x16\7")
        return stem

    return write


def hci(stem, lf):
    views(lambda u, v, columns: f"input_Cam{u * columns + v:03}.png")(stem, lf)
    pillow(stem / "objectids_highres.png", np.zeros((3, 3), np.uint8))
    (stem / "parameters.cfg").write_text(f"[extrinsics]\nnum_cams_x = {lf.shape[1]}\nnum_cams_y = {lf.shape[0]}\n")
    return stem


def version_5(stem, lf, name="LF", suffix=".mat", **others):
    scipy.io.savemat(named(stem, suffix), {name: lf, **others}, appendmat=False, do_compression=True)
    return named(stem, suffix)


def hdf5(path, name, array, **options):
    with h5py.File(path, "w", userblock_size=512 * (path.suffix == ".mat")) as file:
        file.create_dataset(name, data=array, **options)
    return path


def npy(stem, array):
    np.save(named(stem, ".npy"), array)
    return named(stem, ".npy")


def mosaic_of(lf):
    return np.concatenate([np.concatenate(row, axis=1) for row in lf])


def mosaic(stem, lf):
    pillow(named(stem, ".png"), mosaic_of(lf))
    return named(stem, ".png")


def eslf(stem, lf):
    """The views lie in the middle of Lytro's 14x14 grid, whose outer ones are dark."""
    rows, columns, h, w, _ = lf.shape
    image = np.zeros((14 * h, 14 * w, 3), np.uint8)
    for u, v in np.ndindex(rows, columns):
        image[u + 4 - (rows - 5) // 2 :: 14, v + 4 - (columns - 5) // 2 :: 14] = lf[u, v]
    png_16(named(stem, ".png"), image)
    return named(stem, ".png")


def generated(stem, lf, *, for_inference=False):
    """As BasicLFSR's generators write them."""
    planes = torch.from_numpy(rgb2ycbcr(lf) / 255).movedim(-1, 0)
    low = planes if for_inference else shrink(planes)
    high = enlarge(low[0]) if for_inference else planes[0]
    with h5py.File(named(stem, ".h5"), "w") as file:
        file["Lr_SAI_y"], file["Hr_SAI_y"] = (mosaic_of(x.float().numpy()).T for x in (low[0], high))
        file["Sr_SAI_cbcr"] = [mosaic_of(x.float().numpy()).T for x in enlarge(low[1:])]
    return named(stem, ".h5")


# By name: the writer, and the words of --layout that it needs, in which {u} and {v} are the grid.
FORMS = {
    "version 5": (version_5, ""),
    "16 bits, four channels": (lambda stem, lf: version_5(stem, with_alpha(deep(lf))), ""),
    "another variable": (lambda stem, lf: version_5(stem, lf / 255, "lf_data", ".MAT", depth=np.ones((4, 4))), ""),
    "one of two variables": (lambda stem, lf: version_5(stem, lf, "b", a=lf[::-1]), "variable:b"),
    "version 7.3": (lambda stem, lf: hdf5(named(stem, ".mat"), "LF", lf.T / 255, compression="gzip"), ""),
    "BasicLFSR-plus": (lambda stem, lf: hdf5(named(stem, ".h5"), "LF", np.moveaxis(lf, -1, 0)), ""),
    "npy": (npy, ""),
    "npy with views last": (lambda stem, lf: npy(stem, lf.transpose(2, 3, 0, 1, 4).astype(">f8") / 255), "hwuvc"),
    "View_i_j": (views(lambda u, v, _: f"View_{u}_{v}.BMP"), ""),
    "view_RR_CC": (views(lambda u, v, _: f"view_{u + 1:02}_{v + 1:02}.png", png_16), ""),
    "Stanford": (views(lambda u, v, _: f"out_{u:02}_{v:02}_-{859.7 - u}_{1022.8 + v}_.png"), ""),
    "HCI": (hci, ""),
    "TIFF with alpha": (views(lambda u, v, _: f"View_{u}_{v}.tif", tiff_with_alpha), ""),
    "TIFF in 16-bit planes": (views(lambda u, v, _: f"View_{u}_{v}.tiff", tiff_16_planes), ""),
    "mosaic": (mosaic, "mosaic:{u}x{v}"),
    "mosaic as an array": (lambda stem, lf: npy(stem, mosaic_of(lf)), "mosaic:{u}x{v}"),
    "ESLF": (eslf, "eslf"),
}
