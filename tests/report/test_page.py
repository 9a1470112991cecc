import csv
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import coreg_dask as cd
from coreg_dask.steps.verdict import judge
from tests.report.reading import Page, figures, files, svg_texts

pytestmark = pytest.mark.slow

QUICK = {"folds": 5, "resamples": 10, "progress": False}
TWO = {"features_a", "features_b", "correlations_a.b"}
KINDS = {
    "one view": ({"views": ["a"], "lam": [0.1, 0.3]}, {"tuning", "features_a"}, ["the lasso", "Tibshirani R (1996)"]),
    "three views, a lam for each": (
        {"views": ["a", "b", "snps"], "gamma": 0.5, "lam": [(0.1, 0.1, 0.2), (0.2, 0.2, 0.1)]},
        TWO | {"tuning", "genome_snps", "correlations_a.snps", "correlations_b.snps"},
        ["to a, b and snps", "Zille P", "between a and b", "Each pair of views"],
    ),
    "CoReg": ({"model": "coreg", "gamma": 0.5, "lam": 0.1}, TWO, ["Gross SM", "We set gamma = 0.5 and lambda = 0.1"]),
    "logistic": (
        {"views": ["a"], "outcome": "case", "positive": "yes", "loss": "logistic", "lam": 0.1, "permutations": 2},
        {"features_a", "permutations"},
        ["logistic loss", "all fitted with the squared loss", "relative deviance", "AUC", "yes against no"],
    ),
    "bound": (
        {"views": ["a"], "lam": 0.5, "scheme": "pairs", "max_false": 1},
        {"features_a"},
        ["5 complementary pairs", "expected number of false selections is at most", "Shah and Samworth (2013)"],
    ),
    "sparse CCA": (
        {"model": "scca", "outcome": None, "components": 2, "lam": [(0.3, 0.3), (0.4, 0.3)], "permutations": 5},
        TWO | {"tuning", "permutations", "features_a.2", "features_b.2"},
        ["What a and b share", "2 components", "theta_2", "Boutte D", "Winkler AM"],
    ),
    "ridge CCA": ({"model": "rcca", "outcome": None, "lam": 1}, TWO, ["frequencies say nothing", "Hotelling H"]),
    "nothing selected": (
        {"gamma": 0.5, "lam": 5, "path": True},
        {"path_a", "path_b"},
        ["score is not clearly predicted", "selects nothing in any resample"],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_run_gets_its_own_figures_and_words(kind, arrays, tmp_path):
    options, expected, phrases = KINDS[kind]
    cd.run(cd.Study.from_arrays(*arrays), tmp_path, **{"views": ["a", "b"], "outcome": "score"} | QUICK | options)
    page = Page(tmp_path)
    views = options.get("views", ["a", "b"]) if options.get("outcome", "score") else []
    loci = {f"{figure}_{view}" for figure in ("manhattan", "qq") for view in views}
    assert {name for name in figures(tmp_path) if not name.startswith("links")} == expected | loci | {"subjects"}
    assert page.tags.count("img") == len(figures(tmp_path))
    assert [phrase for phrase in phrases if phrase not in page["body"]] == []
    assert not re.search(r"\b(nan|None|inf)\b", page["body"])
    assert ("no error guarantee" in page["answer"]) == (kind not in ("bound", "ridge CCA", "nothing selected"))
    assert "study.save" in page["reproduce"]


def test_the_page_opens_with_the_answer_and_holds_the_runs_own_numbers(full):
    page, result = Page(full.folder), full.result
    assert page["answer"].strip().startswith(f"{sum(map(result.association.found, result.metas))} loci (")
    assert "On held-out subjects, score is predicted beyond the covariates, and the views agree" in page["answer"]
    assert all(sentence.replace("`", "") in page["answer"] for sentence in result.summary["conclusions"])
    assert all(f"GENE_{snp}" in page["answer"] for snp in full.causal.index)
    assert "119 subjects were used" in page["answer"]
    assert "lacks age" in page["checks"] and "sub-00007" not in page["body"]
    assert f"{result.nested.classification['accuracy'].iloc[-1]:.3f}" in page["scores"]
    top = pd.read_csv(full.folder / "selection_voxels.tsv", sep="\t").iloc[0]
    assert re.search(
        rf"{top.feature}\s*.* mm\s*{top.frequency:.2f}{top.alpha:.3f}{top.theta:.3f}\s*yes", page["view-voxels"]
    )
    for phrase in ("adjusted for age and site", "Of 4 settings", "4-fold", "20 bootstrap", "19 permutations", "seed 3"):
        assert phrase in page["methods"]
    assert "genes for snps came from genes.txt, widened by 4 kb" in page["methods"]
    assert figures(full.folder) == {
        *("tuning", "permutations", "brain_voxels", "genome_snps", "subjects", "links_voxels.snps"),
        *("z_voxels", "qq_voxels", "manhattan_snps", "qq_snps"),
        *("path_voxels", "path_snps", "correlations_voxels.snps"),
    }


def test_stable_features_that_predict_nothing_are_not_offered_as_a_finding(arrays, tmp_path):
    study = cd.Study.from_arrays(*arrays)
    result = cd.run(study, tmp_path, outcome="noise", views=["a"], lam=0.01, **QUICK)
    assert result.selected["a"]
    assert Page(tmp_path)["answer"].strip().startswith("This run found nothing:")
    assert "no evidence, however stable" in str(result)


def test_an_effect_that_two_folds_cannot_confirm_is_not_denied(arrays, tmp_path):
    study = cd.Study.from_arrays(*arrays)
    result = cd.run(study, tmp_path, outcome="score", views=["a"], lam=0.01, **QUICK | {"folds": 2})
    assert result.summary["outcome_predicted"] is False and result.tuning.scores["rss"] < 0.7
    assert "not clearly better" in str(result) and "With only 2 folds" in str(result)


def test_a_gain_on_which_the_folds_agree_must_also_be_large(full):
    tuning = full.result.tuning
    for rss, predicted in ((0.95, False), (0.85, True)):
        scores = tuning.point_scores | {"rss": 0 * tuning.gamma + rss, "rss_se": 0 * tuning.gamma + 1e-3}
        assert judge(replace(tuning, point_scores=scores), None, None).outcome_predicted is predicted


def test_a_view_of_noise_beside_one_that_predicts_is_not_vouched_for(arrays, tmp_path):
    views = {"a": arrays[0]["a"], "noise": arrays[0]["b"][:, 2:]}
    options = QUICK | {"gamma": 0, "lam": 0.05, "folds": 10}
    result = cd.run(cd.Study.from_arrays(views, arrays[1]), tmp_path, outcome="score", **options)
    assert result.summary["outcome_predicted"] and result.selected["noise"]
    assert "(clearly only by a)" in str(result) and "features of noise" not in str(result)
    assert result.verdict.views["predicts"].tolist() == [True, False]
    assert "these frequencies are no evidence" in Page(tmp_path)["view-noise"]


def test_a_given_grid_whose_lowest_lam_wins_is_flagged(arrays, tmp_path):
    result = cd.run(cd.Study.from_arrays(*arrays), tmp_path, outcome="score", views=["a"], lam=[0.5, 0.7], **QUICK)
    assert result.summary["chosen"]["lam"] == 0.5
    assert "the lowest that was tried" in Page(tmp_path)["answer"]


def test_the_command_in_the_page_gives_the_same_bytes_elsewhere(full, tmp_path):
    (tmp_path / "matplotlibrc").write_text("font.size: 30\nsvg.fonttype: path\nsavefig.bbox: tight\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name in ("study.zarr", "genes.txt"):
        (tmp_path / name).symlink_to(full.root / name)
    subprocess.run(Page(full.folder)["command"], shell=True, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    again, first = files(tmp_path / "results"), files(full.folder)
    assert again.keys() == first.keys()
    assert [name for name in first if again[name] != first[name]] in ([], ["private.tsv"])


def test_names_stay_text_in_the_page_the_figures_and_the_tables(arrays, tmp_path, monkeypatch):
    names = ["<script>alert(1)</script>", r"$\frac{a$ & _b$", "=1+1", "_遺伝子\x01"]
    outcome, rng = "<img src=x> '$(ls)'", np.random.default_rng(1)
    values = rng.standard_normal((80, 4))
    samples = pd.DataFrame({outcome: values.sum(axis=1), "age, years": rng.random(80)}, arrays[1].index)
    view = pd.DataFrame(values, samples.index, names)
    study = cd.Study.from_arrays({"a": view, "b": view + rng.random((80, 4))}, samples)
    options = {"outcome": outcome, "covariates": ["age, years"], "gamma": 0.5, "lam": 0.05, "path": True}
    cd.run(study, tmp_path / "first", **options, **QUICK)
    page = Page(tmp_path / "first")
    assert all(name in page["view-a"] for name in names) and outcome in page["answer"]
    assert "script" not in page.tags and page.tags.count("img") == len(figures(tmp_path / "first"))
    for figure in ("features_a", "path_a", "correlations_a.b"):
        texts = {text.strip() for text in svg_texts(tmp_path / f"first/figures/{figure}.svg")}
        assert {names[1], "=1+1", "_遺伝子"} <= texts
    for table in ("selection_a", "path_a", "correlations"):
        with (tmp_path / f"first/{table}.tsv").open(encoding="utf-8", newline="") as file:
            cells = {cell for row in csv.reader(file, delimiter="\t") for cell in row}
        assert "'=1+1" in cells and "=1+1" not in cells

    monkeypatch.chdir(tmp_path)
    study.save("study.zarr")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(page["command"], shell=True, env=os.environ | {"PATH": path}, check=True)
    assert files("results")["selection_a.tsv"] == files("first")["selection_a.tsv"]


def test_a_surface_gets_a_track_and_an_image_without_geometry_a_list(arrays, tmp_path):
    views, samples = arrays
    for subject, values in zip(samples.index, views["a"].astype(np.float32), strict=True):
        nib.save(nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(values)]), tmp_path / f"{subject}.func.gii")
    samples.to_csv(tmp_path / "people.csv", index_label="id")
    images = {"left": tmp_path / "{id}.func.gii"}
    surface = cd.ingest(tmp_path / "study.zarr", tmp_path / "people.csv", images=images, progress=False)
    cd.run(surface, tmp_path / "surface", outcome="score", lam=0.2, **QUICK)
    assert {"vertex_0", "vertex_1"} <= set(svg_texts(tmp_path / "surface/figures/surface_left.svg"))
    bare = cd.Study.from_arrays({"a": views["a"]}, samples, kinds={"a": "image"})
    cd.run(bare, tmp_path / "bare", outcome="score", lam=0.2, **QUICK)
    assert figures(tmp_path / "bare") == {"features_a", "manhattan_a", "qq_a", "subjects"}


def test_grayordinates_get_a_track_by_structure_and_parcels_a_list(arrays, tmp_path):
    (views, samples), cifti = arrays, nib.cifti2
    left, right = (cifti.BrainModelAxis.from_surface(np.arange(20), 30, side) for side in ("CortexLeft", "CortexRight"))
    parcels = cifti.ParcelsAxis.from_brain_models([(f"area{n}", left[n : n + 1]) for n in range(5)])
    images = {"dense": tmp_path / "all.dscalar.nii", "areas": tmp_path / "all.pscalar.nii"}
    for file, values, axis in zip(
        images.values(), (views["a"], views["b"][:, :5]), (left + right, parcels), strict=True
    ):
        cifti.Cifti2Image(values.astype(np.float32), (cifti.ScalarAxis(samples.index), axis)).to_filename(file)
    samples.to_csv(people := tmp_path / "people.csv", index_label="id")
    study = cd.ingest(tmp_path / "study.zarr", people, images=images, image_ids=people, progress=False)
    cd.run(study, tmp_path / "run", outcome="score", gamma=0, lam=0.2, **QUICK)
    assert {"CORTEX_RIGHT", "CORTEX_LEFT_0"} <= set(svg_texts(tmp_path / "run/figures/surface_dense.svg"))
    assert "area0" in svg_texts(tmp_path / "run/figures/features_areas.svg")
    assert "2 of 5 parcels" in Page(tmp_path / "run")["view-areas"]


def test_driving_a_run_loads_no_plotting_until_the_report():
    code = "import sys, coreg_dask.runs.calls; print(sorted({'matplotlib', 'nilearn'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_manual_explains_every_file_column_and_key(full):
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / f"{page}.md").read_text(encoding="utf-8") for page in ("results", "regions"))
    names = {path.name for path in full.folder.glob("*.*")} | figures(full.folder) | full.result.summary.keys()
    for table in full.folder.glob("*.tsv"):
        names |= {name for name in pd.read_csv(table, sep="\t", nrows=0) if not name[0].isdigit()}
    assert [name for name in names if f"`{re.sub('voxels|snps', '<view>', name)}`" not in manual] == []


def test_phenotypes_that_were_edited_in_python_are_used_and_the_page_says_so(arrays, tmp_path, monkeypatch):
    study = cd.Study.from_arrays({"a": arrays[0]["a"]}, arrays[1]).save(tmp_path / "stored.zarr")
    options = {"outcome": "score", "lam": 0.2, **QUICK}
    plain = cd.run(study, tmp_path / "plain", **options)
    study.samples["score"] = study.samples["noise"]
    study.samples["litter"] = np.arange(80) // 2
    study.samples = study.samples.sort_values("score")
    edited = cd.run(study, tmp_path / "edited", groups="litter", **options)
    assert edited.cohort.design.outcome.tolist() == arrays[1]["noise"].tolist()
    assert edited.study["phenotypes"] != plain.study["phenotypes"]
    page = Page(tmp_path / "edited")
    assert "changed in Python" in page["reproduce"] and "stored.zarr" not in page["reproduce"]
    assert "stored.zarr" in Page(tmp_path / "plain")["command"]
    monkeypatch.chdir(tmp_path)
    study.save("study.zarr")
    exec(page["call"], {})
    assert files("results")["selection_a.tsv"] == files("edited")["selection_a.tsv"]
    study.samples = study.samples.iloc[1:]
    with pytest.raises(cd.InputError, match="no longer the study's subjects"):
        cd.run(study, tmp_path / "fewer", **options)
