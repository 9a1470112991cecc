"""The speed of the association step beside nilearn and GEMMA, of many traits, and the memory of kinship."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
from bed_reader import to_bed
from threadpoolctl import threadpool_limits

import coreg_dask as cd
from benchmarks.against_peers import beside
from benchmarks.harness import (
    ONE_THREAD,
    PLAIN,
    cluster,
    command,
    in_turn,
    matrices,
    one_core,
    peak_memory,
    span,
    timed,
)

TRAITS = "Biochem.Albumin,Biochem.A??,Biochem.C*,Biochem.Glucose,Biochem.?DL,Biochem.P*,Biochem.Sodium,Biochem.T*"
TRAITS += ",Biochem.Urea,Obesity.B*,Obesity.EndNormalBW"


def voxels(lab):
    from nilearn.mass_univariate import permuted_ols

    study = lab.study()
    maps, y = matrices(study)[0], study.samples[["y"]].to_numpy()
    with one_core(), threadpool_limits(1), cluster() as client:
        options = {"outcome": "y", "views": "voxels", "client": client, "progress": False, **PLAIN}
        cd.associate(study, null_draws=19, **options)
        pair = in_turn(
            lambda: timed(lambda: cd.associate(study, **options))[0],
            lambda: timed(lambda: permuted_ols(y, maps, n_perm=999, random_state=0))[0],
        )
        draws = np.ones((999, len(y)), np.float32)
        bare = timed(lambda: draws @ maps, 3)[0]
    measured = f"{beside(pair, "nilearn's `permuted_ols`")}; the bare float32 product takes {span(bare)}"
    yield "Loci of voxels at the paper's size, 999 null draws", measured, "40"


def mice(lab):
    """GEMMA gets its files ready-made, and makes a kinship matrix and then the tests for each chromosome."""
    study, folder = lab.mice().select(where="Biochem.ALP!=NA"), lab.folder / "gemma"
    (calls,), places = matrices(study), study.meta["snps"].features
    folder.mkdir(exist_ok=True)
    np.savetxt(folder / "covariates", np.column_stack([np.ones(len(calls)), pd.factorize(study.samples["GENDER"])[0]]))
    runs = []
    for chromosome in places["chromosome"].unique():
        for name, kept in (("own", places["chromosome"] == chromosome), ("rest", places["chromosome"] != chromosome)):
            about = {"sid": places.index[kept], "pheno": study.samples["Biochem.ALP"].astype(str)}
            to_bed(folder / f"{name}{chromosome}.bed", calls[:, kept], properties=about)
        runs.append(f"-bfile rest{chromosome} -gk 2 -o rest")
        runs.append(f"-bfile own{chromosome} -k output/rest.sXX.txt -c covariates -lmm 1")

    def gemma():
        for words in runs:
            subprocess.run(
                ["gemma", *words.split()], cwd=folder, env=os.environ | ONE_THREAD, check=True, capture_output=True
            )

    with one_core(), cluster() as client:
        options = {"outcome": "Biochem.ALP", "covariates": "GENDER", "client": client, "progress": False}
        cd.associate(lab.mice(), null_draws=19, **options)
        pair = timed(lambda: cd.associate(lab.mice(), **options), 3)[0], timed(gemma)[0]
    yield "Loci of the mice, with kinship and 999 null draws", beside(pair, "GEMMA, leaving each chromosome out"), "10"


def traits(lab):
    shutil.rmtree(folder := lab.folder / "traits", ignore_errors=True)
    words = "run", lab.mice().address, "--covariates", "GENDER", "--outcome"
    together = timed(lambda: command(*words, TRAITS, "-o", folder / "all"))[0]
    names = pd.read_table(folder / "all/outcomes.tsv")["outcome"].tolist()
    apart = sum(timed(lambda name=name: command(*words, name, "-o", folder / name))[0] for name in names)
    files = [path.relative_to(folder) for name in names for path in (folder / name).glob("*.tsv")]
    same = all((folder / path).read_bytes() == (folder / "all" / path).read_bytes() for path in files)
    measured = (
        f"**{together / apart:.2f}** ({span(together)} against {span(apart)}); {'the same' if same else 'OTHER'} tables"
    )
    yield f"{len(names)} traits of the mice in one run, over a run for each", measured, "0.33 at most"


def biobank(lab):
    if not (address := lab.folder / "biobank.zarr").exists():
        data = cd.simulate(40_000, 100, 10_000, seed=101, planted=(1, 5), confounding=1, family_size=2)
        cd.Study.from_arrays({"snps": data.views["snps"]}, data.samples, features={"snps": data.snps}).save(address)
    with cluster(1, int(1e9)) as client:
        process = client.run(os.getpid)
        call = lambda: cd.associate(cd.open_study(address), outcome="score", client=client, progress=False)  # noqa: E731
        seconds, found = timed(call)
        deaths, peak = "no" if client.run(os.getpid) == process else "A", peak_memory(client)
    measured = f"**{peak:.0f} MB** in {span(seconds)}; {deaths} worker killed; {found.relatedness.pairs:,} pairs found"
    yield (
        "Ancestry, kinship and loci of 20,000 pairs of siblings x 10,000 SNPs: the worker's peak",
        measured,
        "its 1 GB",
    )
