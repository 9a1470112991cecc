"""Reading subjects' maps onto one grid, in parallel."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream, Subjects, reading
from coreg_dask.readers.cifti import CiftiFile
from coreg_dask.readers.gifti import GiftiFile
from coreg_dask.readers.grids import MapFile
from coreg_dask.readers.volumes import OverlayFile, VolumeFile, is_surface

MAX_POINTS = 10_000_000
_FEWEST_STEPS = 80  # values of float32 that a point's range must span
_BYTES_PER_POINT = 12  # A map as it is stored, and a scaled or reoriented copy.


def open_maps(path: Path, orientation: str | None = None) -> MapFile:
    with reading(path):
        image: Any = nib.load(path)
        if isinstance(image, nib.GiftiImage):
            return GiftiFile(path, image)
        if isinstance(image, nib.Cifti2Image):
            return CiftiFile(path, image)
        if isinstance(image, nib.MGHImage | nib.AnalyzeImage):
            return OverlayFile(path, image) if is_surface(image) else VolumeFile(path, image, orientation)
    raise InputError(f"{path} is not NIfTI, Analyze, MGH, GIFTI or CIFTI.")


@dataclass(frozen=True)
class ImageOptions:
    """What the user says about one view of maps."""

    mask: Path | None = None
    resample_mask: bool = False
    space: str | None = None
    orientation: str | None = None

    def __post_init__(self) -> None:
        if self.space not in (None, "mni", "other"):
            raise InputError(f"`space` is 'mni' or 'other', not {self.space!r}.")
        if self.orientation not in (None, "radiological", "neurological"):
            raise InputError(f"`orientation` is 'radiological' or 'neurological', not {self.orientation!r}.")


class ImageReader:
    """A file for each subject, or, with `stacked`, one file that holds their maps in turn."""

    def __init__(self, subjects: Subjects, paths: list[Path], options: ImageOptions, *, stacked: bool = False) -> None:
        self.subjects = subjects
        self._paths, self._options, self._stacked = paths, options, stacked

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        """The first subject's file sets the grid and the order of its axes."""
        grid = open_maps(self._paths[0 if self._stacked else rows[0]], self._options.orientation)
        if self._stacked and grid.count != len(self.subjects.ids):
            raise InputError(
                f"{grid.path} holds {grid.count:,} maps, but {self.subjects.origin} lists "
                f"{len(self.subjects.ids):,} IDs."
            )
        threads = min(budget.threads, budget.memory // (grid.size * _BYTES_PER_POINT))
        if not threads:
            needed = -(-grid.size * _BYTES_PER_POINT // 10**6)
            raise InputError(
                f"One map of {grid.path} does not fit the memory budget. Give `memory='{needed}MB'` or more."
            )
        notes: list[str] = []
        points = self._points(grid, notes)
        features, geometry = grid.features(points), self._geometry(grid)

        def read(row: int) -> np.ndarray:
            file = _single_map(open_maps(self._paths[row], self._options.orientation), grid)
            _lower_claims(geometry, file)
            return _pick(next(file.maps(grid)), points, str(file.path))

        maps = self._unstacked(grid, points, rows) if self._stacked else enumerate(_in_order(read, rows, threads))
        blocks = _single_precision(maps, features, grid, notes)
        return Stream(blocks, len(points), 4, lambda table, kept: grid.names(table[kept]), geometry, grid.kind, notes)

    def _geometry(self, grid: MapFile) -> dict[str, Any]:
        geometry, options = grid.geometry(), self._options
        if (options.space or options.orientation) and not isinstance(grid, VolumeFile):
            raise InputError(f"`space` and `orientation` describe volumes, and {grid.path} is {grid.describe()}.")
        if options.orientation:
            geometry["orientation"] = options.orientation
        return geometry | {"mni": options.space == "mni"} if options.space else geometry

    def _unstacked(self, file: MapFile, points: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        targets = {row: target for target, row in enumerate(rows.tolist())}
        for row, values in enumerate(file.maps(file)):
            if row in targets:
                yield targets[row], _pick(values, points, f"{file.path} (subject {self.subjects.ids[row]!r})")

    def _points(self, grid: MapFile, notes: list[str]) -> np.ndarray:
        if self._options.mask is None:
            if grid.size > MAX_POINTS:
                raise InputError(
                    f"{grid.path} has {grid.size:,} points, over the limit of {MAX_POINTS:,}. Give `mask`."
                )
            return grid.ordered(np.ones(grid.size, bool))
        return grid.ordered(_read_mask(self._options.mask, self._options, grid, notes))


def _read_mask(path: Path, options: ImageOptions, grid: MapFile, notes: list[str]) -> np.ndarray:
    """Flag the points of a grid where the mask is neither 0 nor NaN."""
    mask = open_maps(path, options.orientation)
    if mask.count != 1:
        raise InputError(f"The mask {mask.path} holds {mask.count} maps, not one.")
    if mask.matches(grid):
        values = np.nan_to_num(next(mask.maps(grid)))
    elif not (isinstance(mask, VolumeFile) and isinstance(grid, VolumeFile)):
        raise InputError(f"The mask is not on the images' grid. {_contrast(mask, grid)}")
    elif options.resample_mask:
        notes.append(f"{mask.path.name} was resampled to the images' grid, by nearest neighbour.")
        values = np.nan_to_num(mask.resampled(grid))
    else:
        raise InputError(
            f"The mask is not on the images' grid. {_contrast(mask, grid)} If both are in the same space, give "
            "`resample_mask=True`."
        )
    if not values.any():
        raise InputError(f"The mask {mask.path} selects nothing on the grid of {grid.path}.")
    if len(np.unique(values[values != 0])) > 1:
        notes.append(f"{mask.path.name} is not binary: every point where it is not 0 was kept.")
    return values != 0


def _single_map(file: MapFile, grid: MapFile) -> MapFile:
    if file.count != 1:
        raise InputError(
            f"{file.path} holds {file.count} maps, and a subject has one. If they are different subjects' maps, "
            "list their IDs in a file and give `image_ids`."
        )
    if not file.matches(grid):
        raise InputError(f"The images are on different grids. {_contrast(file, grid)} Resample them to one grid.")
    return file


def _contrast(one: MapFile, other: MapFile) -> str:
    return f"{one.path} has {one.describe()}, and {other.path} has {other.describe()}."


def _lower_claims(geometry: dict[str, Any], file: MapFile) -> None:
    """One file with no known left and right puts the whole view in doubt."""
    if isinstance(file, VolumeFile) and not file.knows_sides and geometry["handedness_known"]:
        geometry.update({key: file.geometry()[key] for key in ("format", "handedness_known", "space_code")})


def _pick(values: np.ndarray, points: np.ndarray, origin: str) -> np.ndarray:
    """Take the view's points from a map. A map of nothing but zeros is a failed one, and counts as missing."""
    picked = values.take(points)
    with np.errstate(over="ignore"):
        single = np.asarray(picked, np.float32)
    if infinite := np.count_nonzero(np.isinf(single)):
        raise InputError(f"{origin} holds {infinite:,} infinite values. Set them to NaN, or mask them out.")
    if not (np.abs(picked) > 0).any() and not (np.abs(values) > 0).any():
        return np.full_like(single, np.nan)
    return single if np.can_cast(picked.dtype, np.float32) else picked


def _single_precision(
    maps: Iterable[tuple[int, np.ndarray]], features: pd.DataFrame, grid: MapFile, notes: list[str]
) -> Iterator[Block]:
    """Round maps to float32, and note the points whose differences between subjects that rounds away."""
    lowest, highest = np.full((2, len(features)), np.nan)
    for subject, values in maps:
        if values.dtype != np.float32:
            np.fmin(lowest, values, out=lowest)
            np.fmax(highest, values, out=highest)
        yield Block(features, values.astype(np.float32, copy=False)[:, np.newaxis], subject)
    steps = (highest - lowest) / np.spacing(np.fmax(-lowest, highest).astype(np.float32))
    if (coarse := (steps > 0) & (steps < _FEWEST_STEPS)).any():
        notes.append(
            f"Maps are stored as float32, which cannot hold the variation of {coarse.sum():,} points, such as "
            f"{grid.names(features[coarse][:1])[0]}: they vary by less than a hundred thousandth of their size. "
            "If these differences matter, subtract the common value from the maps."
        )


def _in_order(read: Callable[[int], np.ndarray], rows: Iterable[int], threads: int) -> Iterator[np.ndarray]:
    """As `Executor.map`, which would read ahead without bound."""
    pending: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for row in rows:
            pending.append(pool.submit(read, row))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
