"""Write the sample of a new format version: python make.py version_N.zip. A released version's is never made again."""

import json
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import coreg_dask as cd

with tempfile.TemporaryDirectory() as scratch:
    inputs, kept = Path(scratch, "inputs"), Path(scratch, "kept")
    cd.simulate(subjects=40, voxels=60, snps=60, planted=(1, 1), loading=0.8).write(inputs)
    files = {"images": {"voxels": inputs / "maps/{id}_con.nii.gz"}, "genotypes": {"snps": inputs / "genotypes.bed"}}
    study = cd.ingest(kept / "study.zarr", inputs / "phenotypes.csv", mask=inputs / "mask.nii.gz", **files)
    study.address = None  # The run then records no path.
    genes = [f"{snp}\tgene{number // 30}\n" for number, snp in enumerate(study.meta["snps"].features.index)]
    (inputs / "genes.tsv").write_text("".join(["feature\tregion\n", *genes]))
    design = {"outcome": "score", "covariates": ["age"], "genotype_pcs": 1, "regions": {"snps": inputs / "genes.tsv"}}
    steps = {"gamma": 0.5, "lam": [0.2, 0.3], "folds": 3, "resamples": 6, "permutations": 2, "nested": True}
    cd.run(study, kept / "run", **design, **steps, path=True)
    claim = kept / "run/run.zarr/owners/1.json"
    claim.write_text(json.dumps(json.loads(claim.read_text()) | {"host": "example", "process": 1, "namespace": 0}))
    with ZipFile(sys.argv[1], "w", ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(kept.rglob("*")):
            if path.is_file() and (".zarr" in str(path) or path.suffix == ".tsv"):
                content = path.read_bytes()
                if path.name == "zarr.json":
                    content = content.replace(f"{scratch}/".encode(), b"")
                archive.writestr(str(path.relative_to(kept)), content)
