import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nibabel import cifti2, gifti
from nilearn.masking import apply_mask

from coreg_dask.errors import InputError
from coreg_dask.readers.images import open_maps
from coreg_dask.store.maps import map_file, volume

IDS = list("abcd")


@pytest.fixture
def maps(tmp_path, volumes):
    return {"v": tmp_path / "maps/{id}.nii.gz"}


def written_back(study, folder):
    """The first subject's values as a map file, loaded again."""
    values = study.views["v"].values[0]
    suffix, content = map_file(study.meta["v"], values)
    assert map_file(study.meta["v"], values)[1] == content
    (folder / f"back{suffix}").write_bytes(content)
    return suffix, nib.load(folder / f"back{suffix}")


def test_masked_values_agree_with_nilearn_and_go_back_to_their_voxels(make, maps, volumes, affine, tmp_path):
    mask = nib.Nifti1Image((volumes[1] > 0).astype(np.uint8), affine)
    nib.save(mask, tmp_path / "mask.nii")
    study = make(list("cadb"), images=maps, mask=tmp_path / "mask.nii")
    expected = apply_mask([tmp_path / f"maps/{subject}.nii.gz" for subject in "cadb"], mask)
    np.testing.assert_array_equal(study.views["v"].values, expected, strict=True)
    features = study.meta["v"].features
    np.testing.assert_array_equal(features["y"], 2.5 * features["j"] - 20)
    suffix, back = written_back(study, tmp_path)
    assert suffix == ".nii.gz"
    np.testing.assert_array_equal(back.get_fdata(), volumes[2] * (volumes[1] > 0))
    np.testing.assert_array_equal(back.affine, affine)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations([0, 1, 2]), st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3), st.floats(0, 1))
def test_any_axis_order_is_the_same_grid(tmp_path, volumes, affine, axes, flips, angle):
    oblique = nib.affines.from_matvec(nib.eulerangles.euler2mat(angle, angle / 2)) @ affine
    image = nib.Nifti1Image(volumes[0], oblique)
    nib.save(image, tmp_path / "one.nii")
    nib.save(image.as_reoriented(np.column_stack([axes, flips])), tmp_path / "other.nii")
    one, other = open_maps(tmp_path / "one.nii"), open_maps(tmp_path / "other.nii")
    assert other.matches(one)
    np.testing.assert_array_equal(next(other.maps(one)), volumes[0].ravel(order="F"))


def test_rounded_affines_other_axis_orders_and_a_fourth_axis_mix(make, maps, volumes, affine, tmp_path):
    nudged = affine + np.pad(np.full((3, 4), 1e-5), ((0, 1), (0, 0)))
    nib.save(nib.Nifti1Image(volumes[1], nudged), tmp_path / "maps/b.nii.gz")
    nib.save(nib.as_closest_canonical(nib.Nifti1Image(volumes[2], affine)), tmp_path / "maps/c.nii.gz")
    nib.save(nib.Nifti2Image(volumes[3][..., np.newaxis], affine), tmp_path / "maps/d.nii.gz")
    np.testing.assert_array_equal(make(IDS, images=maps).views["v"], volumes.reshape(4, -1))


@pytest.mark.parametrize("change", ["shifted", "mirrored", "cropped"])
def test_another_grid_is_refused(make, maps, volumes, affine, tmp_path, change):
    affine[0, 3] += change == "shifted"
    affine[0, 0] *= -1 if change == "mirrored" else 1
    nib.save(nib.Nifti1Image(volumes[2][change == "cropped" :], affine), tmp_path / "maps/c.nii.gz")
    with pytest.raises(InputError, match=r"different grids.*c\.nii\.gz has .*a\.nii\.gz has"):
        make(IDS, images=maps)
    assert not list(tmp_path.glob("study*"))


def test_a_mask_on_another_grid_is_refused_or_resampled(make, maps, tmp_path):
    mask = np.zeros((60, 60, 60), np.uint8)
    mask[37:, :, 29:32] = 1
    nib.save(nib.Nifti1Image(mask, nib.affines.from_matvec(np.eye(3), [-30] * 3)), tmp_path / "mask.nii")
    with pytest.raises(InputError, match="resample_mask=True"):
        make(IDS, images=maps, mask=tmp_path / "mask.nii")
    features = make(IDS, images=maps, mask=tmp_path / "mask.nii", resample_mask=True).meta["v"].features
    assert (set(features["x"]), set(features["z"]), len(features)) == ({8, 10}, {0}, 10)


def test_without_a_mask_voxels_must_vary_and_be_nearly_complete(make, affine, tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 1, 2, 103)).astype(np.float32)
    values[:, :, 1] = np.nan
    values[8:] = np.nan
    values[0, 0, 0] = 5
    values[1, 0, 0, 7] = values[2, 0, 0, [7, 8]] = np.nan
    values[:6, 0, 0, 100] = np.nan
    values[..., 101] = 0
    nib.save(nib.Nifti1Image(values, affine), tmp_path / "all.nii.gz")
    ids = [f"{number:03}" for number in range(103)]
    (tmp_path / "ids.txt").write_text("\n".join(ids))
    study = make(ids[101::-1], images={"v": tmp_path / "all.nii.gz"}, image_ids=tmp_path / "ids.txt")
    assert dict(study.left_out.values) == {
        "100": "missing most of view v",
        "101": "missing most of view v",
        "102": "not in the phenotype table",
    }
    assert study.meta["v"].dropped == {"no values": 32, "missing in more than 1% of subjects": 1, "constant": 1}
    np.testing.assert_array_equal(study.views["v"], values[[1, 3, 4, 5, 6, 7], 0, 0, 99::-1].T)


def test_a_4d_file_needs_as_many_ids_as_maps(make, volumes, affine, tmp_path):
    nib.save(nib.Nifti1Image(np.moveaxis(volumes, 0, -1), affine), tmp_path / "all.nii")
    (tmp_path / "ids.txt").write_text("subject\na\nb\nc\n")
    with pytest.raises(InputError, match="`image_ids`"):
        make(IDS, images={"v": tmp_path / "all.nii"})
    with pytest.raises(InputError, match=r"4 maps, but .* lists 3 IDs"):
        make(IDS, images={"v": tmp_path / "all.nii"}, image_ids=tmp_path / "ids.txt")


def test_a_column_of_paths(make, volumes, tmp_path):
    table = tmp_path / "people.csv"
    table.write_text(f"id,Map\nx,maps/c.nii.gz\ny,\nz,{tmp_path}/maps/a.nii.gz\n")
    study = make(table, images={"v": "column:map"})
    np.testing.assert_array_equal(study.views["v"], volumes[[2, 0]].reshape(2, -1))
    assert study.left_out.values.tolist() == [["y", "not in view v"]]
    table.write_text("id,map\nx,maps/c.nii.gz\ny,maps/c.nii.gz\n")
    with pytest.raises(InputError, match="'x' and 'y' share the map"):
        make(table, images={"v": "column:map"})


def test_bids_names(make, volumes, tmp_path):
    for subject, place in zip("abc", ["01_ses-1", "02_ses-1", "02_ses-2"], strict=True):
        target = tmp_path / f"sub-{place[:2]}/func/sub-{place}_stat-z_statmap.nii.gz"
        target.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"maps/{subject}.nii.gz").rename(target)
    expected = volumes[[1, 0]].reshape(2, -1)
    by_label = make(["sub-02", "sub-01"], images={"v": tmp_path / "**/*_ses-1_*.nii.gz"})
    by_pattern = make(["02", "01"], images={"v": tmp_path / "sub-{id}/func/sub-{id}_ses-1_*.nii.gz"})
    np.testing.assert_array_equal(by_label.views["v"], expected)
    np.testing.assert_array_equal(by_pattern.views["v"], expected)
    with pytest.raises(InputError, match=r"'sub-02' appears more than once.*ses-1.*ses-2"):
        make(["sub-01", "sub-02"], images={"v": tmp_path / "sub-*/func/*.nii.gz"})


@pytest.mark.parametrize(
    ("image_class", "suffix", "back_suffix"),
    [(nib.Nifti2Image, ".nii", ".nii.gz"), (nib.MGHImage, ".mgz", ".mgz"), (nib.Nifti1Pair, ".img", ".nii.gz")],
)
def test_other_volume_formats(make, volumes, affine, tmp_path, image_class, suffix, back_suffix):
    for subject, values in zip(IDS, volumes, strict=True):
        nib.save(image_class(values, affine), tmp_path / f"{subject}{suffix}")
    study = make(IDS, images={"v": tmp_path / "{id}.*"})
    assert study.meta["v"].geometry["handedness_known"]
    found, back = written_back(study, tmp_path)
    assert (found, isinstance(back, image_class)) == (back_suffix, True)
    np.testing.assert_array_equal(back.get_fdata(), volumes[0])
    np.testing.assert_allclose(back.affine, affine, atol=1e-5)


def test_scaled_integers_and_mni_space(make, maps, volumes, affine, tmp_path):
    image = nib.Nifti1Image(volumes[0] + 100, affine, dtype=np.int16)
    image.set_sform(affine, code="mni")
    nib.save(image, tmp_path / "maps/a.nii.gz")
    study = make(IDS, images=maps)
    np.testing.assert_allclose(study.views["v"][0], volumes[0].ravel() + 100, atol=1e-3)
    assert study.meta["v"].geometry["mni"]
    assert written_back(study, tmp_path)[1].header["sform_code"] == 4


def gifti_image(values, structure="CortexLeft"):
    meta = gifti.GiftiMetaData(AnatomicalStructurePrimary=structure)
    return gifti.GiftiImage(meta=meta, darrays=[gifti.GiftiDataArray(values)])


GRAYORDINATES = cifti2.BrainModelAxis.from_surface([0, 2, 3, 7], 9, "CortexLeft") + cifti2.BrainModelAxis.from_mask(
    np.ones((1, 2, 1)), "ThalamusLeft", np.eye(4)
)
PARCELS = cifti2.ParcelsAxis.from_brain_models([(f"area{n}", GRAYORDINATES[n : n + 1]) for n in range(6)])
SURFACES = {
    ".func.gii": (gifti_image, "vertex_5"),
    ".mgz": (lambda values: nib.MGHImage(values.reshape(-1, 1, 1), np.eye(4)), "vertex_5"),
    ".dscalar.nii": (
        lambda values: nib.Cifti2Image(values[np.newaxis], (cifti2.ScalarAxis(["z"]), GRAYORDINATES)),
        "THALAMUS_LEFT_0_1_0",
    ),
    ".pscalar.nii": (lambda values: nib.Cifti2Image(values[np.newaxis], (cifti2.ScalarAxis(["z"]), PARCELS)), "area5"),
}


@pytest.mark.parametrize("suffix", SURFACES)
def test_surface_maps_go_back_in_their_format(make, tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=(4, 6)).astype(np.float32)
    values[:, 1] = 0
    build, last_name = SURFACES[suffix]
    for subject, row in zip(IDS, values, strict=True):
        nib.save(build(row), tmp_path / f"{subject}{suffix}")
    study = make(IDS, images={"v": tmp_path / f"*{suffix}"})
    assert (study.meta["v"].kind, study.meta["v"].features.index[-1]) == ("surface", last_name)
    np.testing.assert_array_equal(study.views["v"], np.delete(values, 1, axis=1))
    found, back = written_back(study, tmp_path)
    assert found == suffix
    np.testing.assert_array_equal(back.agg_data() if suffix == ".func.gii" else back.get_fdata().ravel(), values[0])
    assert open_maps(tmp_path / f"back{suffix}").matches(open_maps(tmp_path / f"a{suffix}"))


def test_hemispheres_do_not_mix(make, tmp_path):
    nib.save(gifti_image(np.ones(5, np.float32)), tmp_path / "a.func.gii")
    nib.save(gifti_image(np.ones(5, np.float32), "CortexRight"), tmp_path / "b.func.gii")
    with pytest.raises(InputError, match=r"CortexRight.*CortexLeft"):
        make(IDS, images={"v": tmp_path / "{id}.func.gii"})


@pytest.mark.parametrize("damage", ["half", "checksum", "short content", "empty"])
def test_a_damaged_image_is_refused_by_name(make, maps, tmp_path, damage):
    path = tmp_path / "maps/c.nii.gz"
    whole = path.read_bytes()
    damaged = {
        "half": whole[: len(whole) // 2],
        "checksum": whole[:-8] + bytes(4) + whole[-4:],
        "short content": gzip.compress(gzip.decompress(whole)[:-4]),
        "empty": b"",
    }
    path.write_bytes(damaged[damage])
    with pytest.raises(InputError, match=r"c\.nii\.gz is truncated"):
        make(IDS, images=maps)


def test_infinities_are_refused_by_name(make, maps, volumes, affine, tmp_path):
    volumes[1, 2, 2, 2] = np.inf
    nib.save(nib.Nifti1Image(volumes[1], affine), tmp_path / "maps/b.nii.gz")
    with pytest.raises(InputError, match=r"b\.nii\.gz holds 1 infinite"):
        make(IDS, images=maps)


def test_real_analyze_maps_are_matched_and_flagged(make, data):
    folder = data / "wager2008_emoreg"
    study = make(folder / "participants.csv", images={"v": folder / "{id}.img"}, mask="none")
    voxels, outcome = study.views["v"].values, study.samples["X_RVLPFC"].to_numpy()
    assert voxels.shape == (30, 75_919)
    correlations = (outcome - outcome.mean()) @ voxels / (30 * outcome.std() * voxels.std(axis=0))
    assert correlations.max() == pytest.approx(0.987, abs=1e-3)
    assert "LEFT AND RIGHT" in study.describe()
    assert volume(study.meta["v"], correlations).header["descrip"] == b"Analyze input: left and right are unknown"


@pytest.mark.parametrize(
    "name", ["example4d.nii.gz", "example_nifti2.nii.gz", "functional.nii", "test.mgz", "task.func.gii"]
)
def test_real_stacks_agree_with_nibabel(make, data, tmp_path, name):
    image = nib.load(data / "nibabel_samples" / name)
    whole = image.agg_data() if name.endswith(".gii") else image.get_fdata()
    expected = whole.reshape(-1, whole.shape[-1]).T.astype(np.float32)
    ids = [f"s{number}" for number in range(len(expected))]
    (tmp_path / "ids.txt").write_text("\n".join(ids))
    study = make(ids, images={"v": data / "nibabel_samples" / name}, image_ids=tmp_path / "ids.txt")
    np.testing.assert_allclose(study.views["v"], expected[:, np.ptp(expected, axis=0) > 0], rtol=1e-6)


@pytest.mark.parametrize("name", ["rh.aparc.annot.gii", "row_major.dconn.nii"])
def test_labels_and_connectivity_are_no_maps(data, name):
    with pytest.raises(InputError, match=f"{name} holds .*label"):
        open_maps(data / "nibabel_samples" / name)


@pytest.mark.parametrize("suffix", [".img", ".IMG", ".img.gz"])
def test_a_header_and_its_image_are_one_map(make, volumes, affine, tmp_path, suffix):
    for subject, values in zip(IDS, volumes, strict=True):
        nib.save(nib.Nifti1Pair(values, affine), tmp_path / f"{subject}{suffix}")
    np.testing.assert_array_equal(make(IDS, images={"v": tmp_path / "*"}).views["v"], volumes.reshape(4, -1))


@pytest.mark.parametrize("pattern", ["*{id}.nii.gz", "{id}*.nii.gz"])
def test_a_wildcard_cannot_take_part_of_the_id(make, volumes, tmp_path, pattern):
    with pytest.raises(InputError, match="where the ID ends"):
        make(IDS, images={"v": tmp_path / "maps" / pattern})


def test_two_paths_to_one_map_are_refused(make, volumes, tmp_path):
    (tmp_path / "people.csv").write_text(f"id,map\na,maps/a.nii.gz\nb,{tmp_path}/maps/../maps/a.nii.gz\n")
    with pytest.raises(InputError, match="'a' and 'b' share the map"):
        make(tmp_path / "people.csv", images={"v": "column:map"})
