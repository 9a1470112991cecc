"""Write the sample of a new format version: python make.py version_N.zip. A released version's is never made again.

`run` has the default grid and every step. `bounded` has two classes, families, a dropped subject and an error bound.
"""

import json
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

import coreg_dask as cd

with tempfile.TemporaryDirectory() as scratch:
    inputs, kept = Path(scratch, "inputs"), Path(scratch, "kept")
    data = cd.simulate(subjects=40, voxels=60, snps=60, planted=(1, 1), loading=0.8, signal=0.9, family_size=2)
    data.samples["diagnosis"] = np.where(data.samples["score"] > data.samples["score"].median(), "Case", "control")
    data.samples.loc[["sub-00003", "sub-00004"], "diagnosis"] = ["unknown", "CONTROL"]
    data.samples["scanner"] = 1 + np.arange(40) % 3
    data.write(inputs)
    files = {"images": {"voxels": inputs / "maps/{id}_con.nii.gz"}, "genotypes": {"snps": inputs / "genotypes.bed"}}
    study = cd.ingest(kept / "study.zarr", inputs / "phenotypes.csv", mask=inputs / "mask.nii.gz", **files)
    genes = [f"{snp}\tgene{number // 30}\n" for number, snp in enumerate(study.meta["snps"].features.index)]
    (inputs / "genes.tsv").write_text("".join(["feature\tregion\n", *genes]))
    design = {"outcome": "score", "covariates": ["age"], "genotype_pcs": 1, "regions": {"snps": inputs / "genes.tsv"}}
    cd.run(study, kept / "run", **design, folds=3, resamples=6, permutations=2, nested=True, path=True)
    design = {"outcome": "diagnosis", "covariates": ["site", "scanner"], "groups": "family", "loss": "logistic"}
    steps = {"gamma": 0.5, "lam": [0.2, 0.25], "folds": 3, "resamples": 8, "scheme": "pairs", "nested": True}
    cd.run(study, kept / "bounded", **design, **steps, max_false=3)
    for run in ("run", "bounded"):
        cd.predict(kept / run, study).to_csv(kept / f"{run}_predictions.csv")
        claim = kept / run / "run.zarr/owners/1.json"
        claim.write_text(json.dumps(json.loads(claim.read_text()) | {"host": "example", "process": 1, "namespace": 0}))
    with ZipFile(sys.argv[1], "w", ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(kept.rglob("*")):
            if path.is_file() and path.suffix not in (".svg", ".html", ".gz", ".npz"):
                content = path.read_bytes()
                if path.suffix in (".json", ".tsv"):
                    content = content.replace(f"{scratch}/".encode(), b"")
                archive.writestr(str(path.relative_to(kept)), content)
