"""The correlations of stable features, and principal components of ancestry."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import coreg_dask as cd
from coreg_dask.association.kinship import choose_panel
from coreg_dask.solvers.columns import Columns


def test_correlations_of_stable_features_stand_beside_the_lassos(study, design, simulation, tmp_path):
    result = cd.run(study, tmp_path, gamma=0.5, lam=0.08, resamples=20, folds=2, threshold=0.5, **design)
    table = pd.read_csv(tmp_path / "correlations.tsv", sep="\t")
    covariates = pd.get_dummies(simulation.samples[["age", "ancestry"]]).to_numpy(float)
    left = {}
    for view, values in simulation.views.items():
        values = values - LinearRegression().fit(covariates, values).predict(covariates)
        left |= dict(zip(study.meta[view].features.index, values.T, strict=True))
    expected = [np.corrcoef(left[row.feature_1], left[row.feature_2])[0, 1] for row in table.itertuples()]
    np.testing.assert_allclose(table["correlation"], expected, atol=1e-6)
    lasso = cd.stability(cd.MTCoReg(gamma=0, lam=result.lasso.point.lam), study, resamples=20, **design)
    for model, names in {"mtcoreg": result.selected, "lasso": lasso.selected(0.5)}.items():
        cells = table[table["model"] == model][["feature_1", "feature_2"]].to_numpy().tolist()
        assert cells == [[voxel, snp] for voxel in names["voxels"] for snp in names["snps"]] != []


def test_genotype_pcs_are_scikit_learns_and_new_subjects_are_projected_on_them(client, tmp_path):
    made = cd.simulate(150, 60, 400, seed=2, planted=(1, 2), confounding=1)
    panel = choose_panel(Columns.of(made.views["snps"][:110]), np.arange(made.views["snps"].shape[1]))
    linked = np.corrcoef(made.views["snps"][:110, panel].T).diagonal(1) ** 2
    assert len(panel) > 20 and linked.max() <= 0.5
    components = make_pipeline(StandardScaler(), PCA(2, svd_solver="full")).fit(made.views["snps"][:110, panel])
    samples = made.samples.copy()
    samples[["pc1", "pc2"]] = components.transform(made.views["snps"][:, panel])
    old, new = (
        cd.Study.from_arrays({view: values[rows] for view, values in made.views.items()}, samples[rows])
        for rows in (slice(110), slice(110, None))
    )
    options = {"outcome": "score", "gamma": 0.5, "lam": 0.12, "resamples": 6, "folds": 2, "client": client}
    own = cd.run(old, tmp_path / "own", genotype_pcs=2, **options)
    given = cd.run(old, tmp_path / "given", covariates=["pc1", "pc2"], genotype_pcs=0, **options)
    likeness = np.corrcoef(own.ancestry.components.T, samples[["pc1", "pc2"]][:110].T)[:2, 2:]
    np.testing.assert_allclose(np.abs(likeness), np.eye(2), atol=1e-8)
    assert own.stability.frequency["snps"].equals(given.stability.frequency["snps"])
    np.testing.assert_allclose(cd.predict(tmp_path / "own", new), cd.predict(tmp_path / "given", new), atol=1e-4)


def test_more_components_than_the_genotypes_have_are_refused(client):
    rng = np.random.default_rng(0)
    study = cd.Study.from_arrays({"snps": rng.binomial(2, 0.4, (40, 3))}, pd.DataFrame({"y": rng.normal(size=40)}))
    with pytest.raises(cd.InputError, match="only 3 principal components"):
        cd.stability(cd.MTCoReg(lam=0.1), study, outcome="y", genotype_pcs=4, client=client)


def test_genotype_pcs_remove_what_only_population_explains(data, client):
    with open_bed(data / "hapmap3/HM3_thinned_autosomal_overlap.bed") as bed:
        calls, subjects = bed.read(dtype="int8"), bed.iid
    people = pd.read_csv(data / "hapmap3/relationships_w_pops_121708.txt", sep="\t", index_col="IID").loc[subjects]
    # Thinned SNPs hardly tell these populations apart, so no component could remove a difference between them.
    population, names = pd.factorize(people["population"].replace({"TSI": "CEU", "CHD": "CHB", "JPT": "CHB"}))
    rng = np.random.default_rng(0)
    means = rng.normal(size=(len(names), 201)) * (np.arange(201) <= 20)
    values = means[population] + rng.normal(size=(len(subjects), 201))
    study = cd.Study.from_arrays({"maps": values[:, 1:], "snps": calls}, pd.DataFrame({"y": values[:, 0]}, subjects))
    model, options = cd.MTCoReg(gamma=0.5, lam=0.1), {"outcome": "y", "scheme": "pairs", "client": client}
    plain, adjusted = (cd.stability(model, study, genotype_pcs=k, **options).selected(max_false=1) for k in (0, None))
    for label, found in {"without components": plain, "by default": adjusted}.items():
        print(label, {view: len(names) for view, names in found.items()})
    assert len(plain["maps"]) >= 5 and len(plain["snps"]) >= 10
    assert adjusted == {"maps": [], "snps": []}
