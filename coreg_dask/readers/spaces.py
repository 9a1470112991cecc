"""Whether a grid of voxels is in MNI space. SPM, nilearn and ANTs do not say so in the files that they write."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

MNI_CODE = 4
_SAYS_NOTHING = (0, 1, 2)  # NIfTI's codes for unknown, scanner and aligned. The others name a template.
_BOXES = {
    "MNI152 of FSL and SPM": ((-90, -126, -72), (90, 90, 108)),
    "SPM12's default": ((-78, -112, -70), (78, 76, 85)),
    "SPM's default before SPM12": ((-78, -112, -50), (78, 76, 85)),
    "CAT12's default": ((-84, -120, -72), (84, 84, 96)),
    "ICBM 2009a and b": ((-98, -134, -72), (98, 98, 116)),
    "ICBM 2009c": ((-96, -132, -78), (96, 96, 114)),
}
"""The centres of the outermost voxels, in mm."""
_COARSEST_MM = 6


def is_mni(shape: tuple[int, ...], affine: np.ndarray, code: int) -> bool:
    """A standard grid lies along the axes, and fills a template's box to within a voxel, whatever its resolution."""
    if code not in _SAYS_NOTHING:
        return code == MNI_CODE
    steps = np.abs(affine[:3, :3])
    if np.count_nonzero(steps > 1e-3) != 3 or voxel_sizes(affine).max() > _COARSEST_MM:
        return False
    corners = apply_affine(affine, list(product(*((0, length - 1) for length in shape))))
    box = np.array([corners.min(axis=0), corners.max(axis=0)])
    return any((np.abs(box - known) <= steps.max(axis=1) + 0.01).all() for known in _BOXES.values())
