"""A finished run, applied to another study."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import coreg_dask as cd
from coreg_dask.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("client")]
OLD, NEW = slice(70), slice(70, None)
QUICK = {"folds": 2, "resamples": 1, "null_draws": 0, "progress": False}
AFFINE = np.array([[-2.0, 0, 0, 4], [0, 2.5, 0, -5], [0, 0, 3, -6], [0, 0, 0, 1]])
VARIANTS = pd.DataFrame(
    {"sid": [f"rs{j}" for j in range(20)], "bp_position": 1 + np.arange(20), "allele_1": "A", "allele_2": "G"}
).assign(chromosome="1")


def ingest(folder, voxels, snps, samples, variants=VARIANTS, orientation=((0, 1), (1, 1), (2, 1)), affine=AFFINE):
    image = nib.Nifti1Image(voxels.T.reshape(3, 4, 5, -1), affine).as_reoriented(np.array(orientation))
    nib.save(image, folder / "maps.nii")
    (folder / "ids.txt").write_text("\n".join(samples.index))
    to_bed(folder / "calls.bed", snps.astype(np.float32), {"iid": samples.index, **variants.to_dict("list")})
    samples.to_csv(folder / "samples.csv")
    views = {"images": {"voxels": folder / "maps.nii"}, "genotypes": {"snps": folder / "calls.bed"}}
    return cd.ingest(folder / "study", folder / "samples.csv", **views, image_ids=folder / "ids.txt", progress=False)


@pytest.fixture(scope="module")
def training(people, tmp_path_factory):
    return ingest(tmp_path_factory.mktemp("training"), *(each[OLD] for each in people))


@pytest.fixture(scope="module")
def model(people):
    voxels, snps, samples = (each[OLD] for each in people)
    model = cd.MTCoReg(0.5, 0.08, tol=1e-9).fit([voxels, snps], samples["score"], samples[["age", "site"]])
    assert model.alpha_[1][:3].all()
    return model


@pytest.fixture(scope="module")
def run(training, model, people, client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    cd.run(training, folder, model=model, outcome="score", covariates=["age", "site"], **QUICK)
    weights = cd.open_run(folder).result().tuning.view_weights
    voxels, snps, samples = (each[OLD] for each in people)
    model.set_params(view_weights=weights).fit([voxels, snps], samples["score"], samples[["age", "site"]])
    return folder


@pytest.fixture
def new(people):
    return [each[NEW].copy() for each in people]


def expected(model, voxels, snps, samples):
    arguments = [voxels, snps], samples[["age", "site"]]
    return np.column_stack([model.predict(*arguments), *model.transform(*arguments)])


def command(*arguments):
    return CliRunner().invoke(main, ["predict", *map(str, arguments)])


def test_the_command_equals_the_estimator_and_overwrites_nothing(run, model, new, tmp_path):
    study, file = ingest(tmp_path, *new).address, tmp_path / "out.tsv"
    assert command(run, study, "-o", file).exit_code == 0
    table = pd.read_csv(file, sep="\t", index_col="subject")
    assert list(table) == ["prediction", "score_voxels", "score_snps"]
    assert table.index.tolist() == new[2].index.tolist()
    assert_allclose(table, expected(model, *new), atol=1e-5)
    file.write_text("mine")
    assert "--overwrite" in command(run, study, "-o", file).output
    assert file.read_text() == "mine"
    wrong = command(study, run, "-o", tmp_path / "other.tsv")
    assert isinstance(wrong.exception, SystemExit) and not (tmp_path / "other.tsv").exists()


@pytest.mark.filterwarnings("error::UserWarning")
def test_another_order_allele_orientation_and_spelling_change_nothing(run, model, new, tmp_path):
    voxels, snps, samples = new
    snps = snps.astype(float)
    snps[3, :2] = np.nan
    swapped, order = np.arange(20) % 2 == 0, np.random.default_rng(0).permutation(20)
    variants = VARIANTS.assign(allele_1=np.where(swapped, "g", "A"), allele_2=np.where(swapped, "a", "G")).iloc[order]
    respelled = pd.DataFrame({"SITE": samples["site"].str.title(), "Age": samples["age"]})
    calls = np.where(swapped, 2 - snps, snps)[:, order]
    study = ingest(tmp_path, voxels, calls, respelled, variants, orientation=((2, -1), (0, 1), (1, -1)))
    assert_allclose(cd.predict(run, study), expected(model, voxels, snps, samples), atol=1e-5)


def test_missing_features_are_named(run, model, new, tmp_path):
    voxels, snps, samples = new
    variants = VARIANTS.assign(allele_2=["G", "C", *"G" * 18])[1:]
    study = ingest(tmp_path, voxels, snps[:, 1:], samples, variants)
    refused = command(run, study.address, "-o", tmp_path / "out.csv")
    assert refused.exit_code == 1 and not (tmp_path / "out.csv").exists()
    allowed = command(run, study.address, "-o", tmp_path / "out.csv", "--allow-missing")
    for done in (refused, allowed):
        assert "lacks 2 of" in done.output and "rs0, rs1 (there with other alleles)." in done.output
    gapped = np.where(np.arange(20) < 2, np.nan, snps)
    assert_allclose(pd.read_csv(tmp_path / "out.csv", index_col=0), expected(model, voxels, gapped, samples), atol=1e-5)


def test_voxels_of_a_shifted_grid_are_missing(run, new, tmp_path):
    shifted = AFFINE + np.eye(4, k=3)
    with pytest.raises(cd.InputError, match=r"lacks (\d+) of the \1 features .* 'voxels': voxel_"):
        cd.predict(run, ingest(tmp_path, *new, affine=shifted))


def test_covariates_that_are_missing_or_unseen_are_reported(run, model, new, tmp_path):
    wanted, notes = expected(model, *new), []
    new[2].loc["s70", "age"], new[2].loc["s71", "site"] = np.nan, "north"
    study = ingest(tmp_path, *new)
    table = cd.predict(run, study, note=notes.append)
    assert "No prediction for s70" in notes[0] and "saw no site north" in notes[1]
    assert table.loc["s70"].isna().all() and table.loc["s71"].notna().all()
    assert_allclose(table[2:], wanted[2:], atol=1e-5)
    study.samples = study.samples.drop(columns="age")
    with pytest.raises(cd.InputError, match="no column 'age'"):
        cd.predict(run, study)


def test_logistic_runs_give_probabilities(training, people, new, tmp_path):
    voxels, snps, samples = (each[OLD] for each in people)
    model = cd.MTCoReg(0.25, 0.04, loss="logistic", tol=1e-9).fit([voxels, snps], samples["ill"], samples["age"])
    result = cd.run(training, tmp_path / "run", model=model, outcome="ill", covariates="age", **QUICK)
    model = result.tuning.best_model.fit([voxels, snps], samples["ill"], samples["age"])
    table = cd.predict(tmp_path / "run", ingest(tmp_path, *new))
    assert_allclose(table["prediction"], model.predict_proba(new[:2], new[2]["age"])[:, 1], atol=1e-5)
    assert_allclose(table["log_odds"], model.decision_function(new[:2], new[2]["age"]), atol=1e-5)
    assert roc_auc_score(new[2]["ill"], table["prediction"]) > 0.7


def test_new_subjects_are_projected_on_the_runs_genotype_pcs(training, people, new, tmp_path):
    voxels, snps, samples = (each[OLD] for each in people)
    old, fresh = ((calls - snps.mean(axis=0)) / snps.std(axis=0) for calls in (snps, new[1]))
    axes = np.linalg.svd(old)[2][:2].T
    model = cd.MTCoReg(0, 0.1, tol=1e-9).fit([voxels], samples["score"], old @ axes)
    cd.run(training, tmp_path / "run", model=model, outcome="score", views="voxels", genotype_pcs=2, **QUICK)
    table = cd.predict(tmp_path / "run", ingest(tmp_path, *new))
    assert_allclose(table["prediction"], model.predict(new[:1], fresh @ axes), atol=1e-3)


def test_cca_on_unnamed_columns(people, tmp_path):
    def study(voxels, snps, samples):
        return cd.Study.from_arrays({"a": voxels, "b": snps}, samples)

    old, (voxels, snps, samples) = [each[OLD] for each in people], [each[NEW] for each in people]
    model = cd.SparseCCA(0.3, 2, tol=1e-7).fit(old[:2])
    cd.run(study(*old), tmp_path, model=model, **QUICK)
    table = cd.predict(tmp_path, study(voxels, snps, samples))
    assert list(table) == ["score_a", "score_a_2", "score_b", "score_b_2"]
    assert_allclose(table, np.hstack(model.transform([voxels, snps])), atol=1e-4)
    with pytest.warns(UserWarning, match=r"b_1 \(no subject has a value\)"):
        cd.predict(tmp_path, study(voxels, np.where(np.arange(20) == 1, np.nan, snps), samples), allow_missing=True)
    with pytest.raises(cd.InputError, match="no names"):
        cd.predict(tmp_path, study(np.insert(voxels, 0, 0, axis=1), snps, samples))
    with pytest.warns(UserWarning, match="view 'b': its views are a"):
        alone = cd.predict(tmp_path, cd.Study.from_arrays({"a": voxels}, samples))
    assert alone["score_a"].equals(table["score_a"]) and alone["score_b"].isna().all()


def test_vertices_of_another_surface_are_refused(people, tmp_path):
    voxels, _, samples = (each[:12] for each in people)
    samples.to_csv(tmp_path / "samples.csv")

    def study(vertices):
        for subject, values in zip(samples.index, voxels, strict=True):
            image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values[:vertices])])
            nib.save(image, tmp_path / f"{vertices}_{subject}.func.gii")
        images = {"cortex": f"{tmp_path}/{vertices}_{{id}}.func.gii"}
        return cd.ingest(tmp_path / str(vertices), tmp_path / "samples.csv", images=images, progress=False)

    cd.run(coarse := study(30), tmp_path / "run", outcome="score", lam=0.2, **QUICK)
    assert cd.predict(tmp_path / "run", coarse)["prediction"].corr(samples["score"]) > 0.7
    with pytest.raises(cd.InputError, match="another surface"):
        cd.predict(tmp_path / "run", study(60))


@pytest.mark.parametrize(("gamma", "lam", "auc", "correlation"), [(0.5, 0.07, 0.999, 0.925), (0, 0.1, 1.0, 0.888)])
def test_the_breast_tcga_test_set_gives_the_known_answers(gamma, lam, auc, correlation, data, tmp_path):
    folder = data / "breast_tcga"
    for part in ("train", "test"):
        tables = {view: folder / f"{part}_{view}.csv" for view in ("mrna", "mirna")}
        study = cd.ingest(tmp_path / part, folder / f"{part}_subtype.csv", tables=tables, progress=False)
    cd.run(tmp_path / "train", tmp_path / "run", outcome="subtype", positive="Basal", gamma=gamma, lam=lam, **QUICK)
    assert command(tmp_path / "run", tmp_path / "test", "-o", tmp_path / "out.csv").exit_code == 0
    table = pd.read_csv(tmp_path / "out.csv")
    # The known answer is for views of equal weight. A run weights them, which may swap two pairs of the 1,029.
    assert roc_auc_score(study.samples["subtype"] == "Basal", table["prediction"]) == pytest.approx(auc, abs=2e-3)
    assert table["score_mrna"].corr(table["score_mirna"]) == pytest.approx(correlation, abs=1e-3)
