"""Reading subjects' maps onto one grid, in parallel."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream, Subjects, reading
from coreg_dask.readers.cifti import CiftiFile
from coreg_dask.readers.gifti import GiftiFile
from coreg_dask.readers.grids import MapFile
from coreg_dask.readers.volumes import OverlayFile, VolumeFile

MAX_POINTS = 10_000_000
_BYTES_PER_POINT = 12  # A map as it is stored, and a scaled or reoriented copy.


def open_maps(path: Path) -> MapFile:
    with reading(path):
        image: Any = nib.load(path)
        if isinstance(image, nib.GiftiImage):
            return GiftiFile(path, image)
        if isinstance(image, nib.Cifti2Image):
            return CiftiFile(path, image)
        if isinstance(image, nib.MGHImage) and tuple(image.shape[1:3]) == (1, 1):
            return OverlayFile(path, image)
        if isinstance(image, nib.MGHImage | nib.AnalyzeImage):
            return VolumeFile(path, image)
    raise InputError(f"{path} is not NIfTI, Analyze, MGH, GIFTI or CIFTI.")


class ImageReader:
    """A file for each subject, or, with `stacked`, one file that holds their maps in turn."""

    def __init__(
        self,
        subjects: Subjects,
        paths: list[Path],
        *,
        stacked: bool = False,
        mask: Path | None = None,
        resample_mask: bool = False,
    ) -> None:
        self.subjects = subjects
        self._paths, self._stacked = paths, stacked
        self._mask, self._resample_mask = mask, resample_mask

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        """The first subject's file sets the grid and the order of its axes."""
        grid = open_maps(self._paths[0 if self._stacked else rows[0]])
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
        features, geometry = grid.features(points), grid.geometry()

        def read(row: int) -> np.ndarray:
            file = _single_map(self._paths[row], grid)
            _lower_claims(geometry, file)
            return _pick(next(file.maps(grid)), points, str(file.path))

        maps = self._unstacked(grid, points, rows) if self._stacked else enumerate(_in_order(read, rows, threads))
        blocks = (Block(features, values[:, np.newaxis], target) for target, values in maps)
        return Stream(blocks, len(points), 4, lambda table, kept: grid.names(table[kept]), geometry, grid.kind, notes)

    def _unstacked(self, file: MapFile, points: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        targets = {row: target for target, row in enumerate(rows.tolist())}
        for row, values in enumerate(file.maps(file)):
            if row in targets:
                yield targets[row], _pick(values, points, f"{file.path} (subject {self.subjects.ids[row]!r})")

    def _points(self, grid: MapFile, notes: list[str]) -> np.ndarray:
        if self._mask is None:
            if grid.size > MAX_POINTS:
                raise InputError(
                    f"{grid.path} has {grid.size:,} points, over the limit of {MAX_POINTS:,}. Give `mask`."
                )
            return grid.ordered(np.ones(grid.size, bool))
        values = np.nan_to_num(self._mask_values(open_maps(self._mask), grid, notes))
        if not values.any():
            raise InputError(f"The mask {self._mask} selects nothing on the grid of {grid.path}.")
        if len(np.unique(values[values != 0])) > 1:
            notes.append(f"{self._mask.name} is not binary: every point where it is not 0 was kept.")
        return grid.ordered(values != 0)

    def _mask_values(self, mask: MapFile, grid: MapFile, notes: list[str]) -> np.ndarray:
        if mask.count != 1:
            raise InputError(f"The mask {mask.path} holds {mask.count} maps, not one.")
        if mask.matches(grid):
            return next(mask.maps(grid))
        remedy = ""
        if isinstance(mask, VolumeFile) and isinstance(grid, VolumeFile):
            if self._resample_mask:
                notes.append(f"{mask.path.name} was resampled to the images' grid, by nearest neighbour.")
                return mask.resampled(grid)
            remedy = " If both are in the same space, give `resample_mask=True`."
        raise InputError(f"The mask is not on the images' grid. {_contrast(mask, grid)}{remedy}")


def _single_map(path: Path, grid: MapFile) -> MapFile:
    file = open_maps(path)
    if file.count != 1:
        raise InputError(
            f"{path} holds {file.count} maps, and a subject has one. If they are different subjects' maps, "
            "list their IDs in a file and give `image_ids`."
        )
    if not file.matches(grid):
        raise InputError(f"The images are on different grids. {_contrast(file, grid)} Resample them to one grid.")
    return file


def _contrast(one: MapFile, other: MapFile) -> str:
    return f"{one.path} has {one.describe()}, and {other.path} has {other.describe()}."


def _lower_claims(geometry: dict[str, Any], file: MapFile) -> None:
    """One file with no known left and right puts the whole view in doubt."""
    if isinstance(file, VolumeFile) and not (own := file.geometry())["handedness_known"]:
        geometry.update({key: own[key] for key in ("format", "handedness_known", "mni", "space_code")})


def _pick(values: np.ndarray, points: np.ndarray, origin: str) -> np.ndarray:
    """Take the view's points from a map. A map of nothing but zeros is a failed one, and counts as missing."""
    with np.errstate(over="ignore"):
        picked = np.asarray(values[points], np.float32)
    if infinite := np.count_nonzero(np.isinf(picked)):
        raise InputError(f"{origin} holds {infinite:,} infinite values. Set them to NaN, or mask them out.")
    return picked if (np.abs(values) > 0).any() else np.full_like(picked, np.nan)


def _in_order(read: Callable[[int], np.ndarray], rows: Iterable[int], threads: int) -> Iterator[np.ndarray]:
    """As `Executor.map`, which would read ahead without bound."""
    pending: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for row in rows:
            pending.append(pool.submit(read, row))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
