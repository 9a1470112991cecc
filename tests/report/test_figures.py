import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import coreg_dask as cd

pytestmark = pytest.mark.slow


def test_the_tuning_curves_are_those_of_the_table(full):
    table = pd.read_csv(full.folder / "cv.tsv", sep="\t")
    figure = cd.plot_tuning(full.result)
    assert isinstance(figure, Figure) and not pyplot.get_fignums()
    for axes, score in zip(figure.axes, ("rss", "correlation"), strict=True):
        lines = {line.get_label(): line.get_xydata() for line in axes.lines}
        np.testing.assert_allclose(lines["chosen"], table.loc[table["chosen"], ["lam", score]], rtol=1e-6)
        for bars, (gamma, rows) in zip(axes.collections, table.sort_values("lam").groupby("gamma"), strict=True):
            np.testing.assert_allclose(lines[f"gamma {gamma:g}"], rows[["lam", score]], rtol=1e-6)
            np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * rows[f"{score}_se"], rtol=1e-5)


def test_the_heat_map_holds_partial_correlations_under_the_right_labels(full):
    axes, lasso, _ = cd.plot_correlations(full.result, "voxels", "snps").axes
    assert lasso.get_title("left").startswith("The lasso")
    used = full.truth.samples["age"].notna().to_numpy()
    covariates = pd.get_dummies(full.truth.samples.loc[used, ["age", "site"]]).to_numpy(float)
    scores = []
    for view, labels in (("voxels", axes.get_yticklabels()), ("snps", axes.get_xticklabels())):
        columns = full.study.meta[view].features.index.get_indexer([label.get_text().split()[0] for label in labels])
        values = full.truth.views[view][used][:, columns].astype(float)
        residuals = values - covariates @ np.linalg.lstsq(covariates, values)[0]
        scores.append(residuals / np.linalg.norm(residuals, axis=0))
    np.testing.assert_allclose(axes.images[0].get_array(), scores[0].T @ scores[1], atol=1e-4)
    assert list(columns) == sorted(columns), "SNPs follow the genome"


def test_loci_are_named_on_their_own_chromosomes(full):
    (axes,) = cd.plot_genome(full.result, "snps").axes
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    for snp, chromosome in full.causal["chromosome"].items():
        (label,) = [text for text in axes.texts if text.get_text() == f"{snp}\nGENE_{snp}"]
        assert min(ticks, key=lambda name: abs(ticks[name] - label.xy[0])) == chromosome


def test_snps_without_positions_keep_their_order(arrays, tmp_path):
    study = cd.Study.from_arrays({"snps": arrays[0]["snps"][:, ::-1]}, arrays[1])
    result = cd.run(study, tmp_path, outcome="score", lam=0.2, folds=3, resamples=10, progress=False)
    (axes,) = cd.plot_genome(result, "snps").axes
    assert axes.get_xlabel() == "SNP, in the file's order"
    assert [line.get_xdata().tolist() for line in axes.lines if line.get_label() == "stable"] == [[38, 39]]


@pytest.mark.parametrize("form", ["turned", "mni", "analyze"])
def test_a_peak_is_drawn_where_it_lies(form, tmp_path):
    rng = np.random.default_rng(0)
    maps = rng.standard_normal((30, 6, 7, 5)).astype(np.float32)
    affine = np.array([[0, -8, 0, 30], [10, 0, 0, -40], [0, 0, 9, -5], [0, 0, 0, 1.0]])
    image = nib.Nifti1Image(np.moveaxis(maps, 0, -1), affine)
    image.set_sform(affine, "mni" if form == "mni" else "scanner")
    file = tmp_path / ("maps.img" if form == "analyze" else "maps.nii")
    nib.save(nib.AnalyzeImage(image.get_fdata(), np.diag([8, 10, 9, 1])) if form == "analyze" else image, file)
    people = pd.DataFrame({"id": [f"s{number}" for number in range(30)], "score": maps[:, 4, 1, 3]})
    people.to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "ids.txt").write_text("\n".join(people["id"]))
    inputs = {"images": {"v": file}, "image_ids": tmp_path / "ids.txt", "progress": False}
    study = cd.ingest(tmp_path / "study.zarr", tmp_path / "people.csv", **inputs)
    result = cd.run(study, tmp_path / "results", outcome="score", lam=0.5, folds=3, resamples=10, progress=False)

    x, y, z = nib.affines.apply_affine(nib.load(file).affine, [4, 1, 3])
    figure = cd.plot_brain(result, "v")
    side, front, top, cut, _ = figure.axes
    assert [axes.collections[-1].get_offsets()[-1].tolist() for axes in (side, front, top)] == [[y, z], [x, z], [x, y]]
    behind, overlay = cut.images
    rows, columns = np.nonzero(overlay.get_array()[..., 3] == 255)
    left, right, bottom, upper = overlay.get_extent()
    centre = (np.array([columns.mean(), rows.mean()]) + 0.5) / 300 * [right - left, upper - bottom] + [left, bottom]
    np.testing.assert_allclose(centre, [x, y], atol=0.6)
    assert (len(np.unique(behind.get_array())) > 2) == (form == "mni"), "a template has many shades, and a mask two"
    sides = {text.get_text(): text.get_position()[0] for text in cut.texts}
    if form == "analyze":
        assert not sides and "Left and right are unknown" in figure.get_supxlabel()
    else:
        assert sides["L"] < sides["R"] and not cut.xaxis_inverted()


def test_a_figure_that_does_not_fit_the_view_is_refused_by_name(full):
    for plot, view in ((cd.plot_brain, "snps"), (cd.plot_genome, "voxels"), (cd.plot_surface, "voxels")):
        with pytest.raises(cd.InputError, match=f"View '{view}'.*plot_features"):
            plot(full.result, view)
    with pytest.raises(cd.InputError, match="The views are voxels, snps"):
        cd.plot_features(full.result, "genes")
    labels = cd.plot_features(full.result, "SNPS", top=3).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == full.result.selection("snps")["feature"].head(3).tolist()


def test_a_figure_has_the_same_bytes_each_time(full):
    drawn = {cd.plot_brain(full.result, "voxels")._repr_svg_() for _ in range(2)}
    assert drawn == {(full.folder / "figures/brain_voxels.svg").read_text(encoding="utf-8")}


def test_each_figure_takes_its_steps_record(full):
    result, drawn = full.result, lambda figure: figure._repr_svg_()
    assert drawn(cd.plot_tuning(result.tuning)) == drawn(cd.plot_tuning(result))
    assert drawn(cd.plot_permutations(result.permutation_test)) == drawn(cd.plot_permutations(result))
    for plot, view in ((cd.plot_brain, "voxels"), (cd.plot_features, "snps")):
        assert drawn(plot(result.stability, view, threshold=0.6)) == drawn(plot(result, view))
    assert all(snp in drawn(cd.plot_genome(result.stability, "snps", threshold=0.6)) for snp in full.causal.index)
    assert result.selected["snps"][0] in drawn(cd.plot_path(result.path, "snps"))
    assert len(cd.plot_correlations(result.feature_correlations, "voxels", "snps").axes) == 2
    with pytest.raises(cd.InputError, match="takes a Tuning or a run's Result, and got Stability"):
        cd.plot_tuning(result.stability)
