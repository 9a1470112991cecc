"""The files that the manual's examples take a reader to have, simulated."""

import nibabel as nib
import numpy as np
import pandas as pd
from bed_reader import to_bed

import coreg_dask as cd
from tests.docs import cohort_files


def fill(folder):
    """Write them, and return the simulation."""
    data = cd.simulate(subjects=60, voxels=120, snps=120, planted=(1, 1), loading=0.8, signal=0.9)
    data.write(folder)
    cohort_files.write_all(folder)
    people, snps = data.samples, data.snps
    for name in ("people.csv", "corrected.csv"):
        people.to_csv(folder / name)
    pd.DataFrame(np.random.default_rng(0).random((60, 3)), people.index, list("ABC")).to_excel(folder / "proteins.xlsx")
    for chromosome in ("1", "2"):
        here = (snps["chromosome"] == chromosome).to_numpy()
        places = {
            "sid": snps.index[here],
            "chromosome": snps["chromosome"][here],
            "bp_position": snps["position"][here],
        }
        to_bed(folder / f"chr{chromosome}.bed", data.views["snps"][:, here], properties={"iid": people.index, **places})
    inside = np.asarray(data.mask.dataobj)
    halves = inside * (1 + (np.arange(len(inside)) >= len(inside) / 2))[:, None, None]
    nib.save(nib.Nifti1Image(halves.astype(np.uint8), data.mask.affine), folder / "aal.nii.gz")
    (folder / "aal.txt").write_text("1 Left\n2 Right\n")
    (folder / "glist-hg19").write_text("1 90000 120000 GENE1\n2 90000 120000 GENE2\n")
    files = {"images": {"voxels": folder / "maps/{id}_con.nii.gz"}, "genotypes": {"snps": folder / "genotypes.bed"}}
    for name in ("study.zarr", "other.zarr"):
        cd.ingest(folder / name, folder / "people.csv", mask=folder / "mask.nii.gz", progress=False, **files)
    return data
