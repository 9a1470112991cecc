"""What a file's format declares: dosages, ploidy, lists of subjects, surfaces and spaces."""

import nibabel as nib
import numpy as np
import pytest
import zarr
from bed_reader import to_bed

from coreg_dask.errors import InputError
from coreg_dask.readers.spaces import is_mni
from coreg_dask.store.maps import map_file, volume

HEADER = """##fileformat=VCFv4.3
##contig=<ID=1>
##contig=<ID=X>
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="">
##FORMAT=<ID=HDS,Number=.,Type=Float,Description="">
##FORMAT=<ID=GP,Number=G,Type=Float,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c
1 5 rs0 A G . . . GT 0/0 0/1 1/1
"""
IDS = list("abc")


@pytest.fixture
def site(make, tmp_path):
    pytest.importorskip("cyvcf2", reason="coreg-dask[genotypes] is not installed")

    def site(chromosome, alternates, fields, **options):
        text = f"{HEADER}{chromosome} 9000000 rs1 A {alternates} . . . {fields}\n"
        (tmp_path / "g.vcf").write_text(text.replace(" ", "\t"))
        return make(IDS, genotypes={"g": tmp_path / "g.vcf"}, **options).views["g"].values[:, 1:].T

    return site


@pytest.mark.parametrize(
    ("chromosome", "alternates", "fields", "expected"),
    [
        ("1", "G", "GT:HDS 1|0:0.6,0.3 0|0:. 1|1:0.8,0.9", [[0.9, 0, 1.7]]),
        ("X", "G", "HDS 0.6 0.1,0.2 .", [[1.2, 0.3, np.nan]]),
        ("X", "G", "DS:HDS 0.6:0.6 0.3:0.1,0.2 1:0.5,0.5", [[1.2, 0.3, 1]]),
        ("X", "G", "GP 0.4,0.6 0.2,0.5,0.3 0,0,0", [[1.2, 1.1, np.nan]]),
        ("1", "G,T", "GP 0,0,0,0,1,0 0,0.5,0,0,0,0.5 1,0,0,0,0,0", [[1, 0.5, 0], [1, 1, 0]]),
        ("1", "G", "GT:GP 0/0:0,30,60 0/1:20,0.1,40 1/1:90,30,0", [[0, 1, 2]]),
        ("X", "G", "GT:DS .:0.3 .:0.7 0/1:1.05", [[0.6, 1.4, 1.05]]),
        ("X", "G", "GT:DS .:0.3 .:1.7 0/1:1.05", [[0.3, 1.7, 1.05]]),
        ("1", "G", "GT:DS .:0.3 .:0.7 0/1:1.05", [[0.3, 0.7, 1.05]]),
        ("1", "G,T", "GT:DS 0/1:. 1/2:. 2/2:.", [[1, 1, 0], [0, 1, 2]]),
        ("1", "G", ". . . .", np.empty((0, 3))),
    ],
)
def test_dosages_come_from_whichever_field_has_them(site, chromosome, alternates, fields, expected):
    np.testing.assert_allclose(site(chromosome, alternates, fields), expected, atol=1e-6)


@pytest.mark.parametrize("field", ["HDS", "GP"])
def test_imputed_fields_agree_with_plink(site, tool, tmp_path, field):
    cells = {"HDS": "1|0:0.64,0.27 0|0:0.04,0.02 1|1:0.81,0.91", "GP": "0/1:0.2,0.7,0.1 0/0:0.9,0.1,0 1/1:0,0.25,0.75"}
    ours = site("1", "G", f"GT:{field} {cells[field]}")
    tool("plink2", "--vcf", "g.vcf", f"dosage={field.replace('GP', 'GP-force')}", "--export", "A", "--out", "g")
    np.testing.assert_allclose(ours[0], 2 - np.loadtxt(tmp_path / "g.raw", skiprows=1, usecols=7), atol=1e-3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("GT:DS 0/0:0 0/1:1 ./.:-1", "value -1"),
        ("GT:DS 0/0:0 0/1:1 ./.:9", "value 9"),
        ("GT:DS 0/0:0 0/1:1 ./.:-127", "value -127"),
        ("GT:DS 0/0:0 0/1:1 1:2", "value 4"),
        ("GP 0,30,60 0,30,60 0,30,60", "add up to 1"),
        ("DS 0,1 0,1 1,1", "one value for each ALT"),
    ],
)
def test_impossible_dosages_are_refused(site, fields, message):
    with pytest.raises(InputError, match=message):
        site("1", "G", fields)


def test_one_dosage_for_two_alleles_shifts_no_variant(make, tmp_path):
    arrays = {
        "sample_id": IDS,
        "contig_id": ["1"],
        "variant_contig": [0, 0],
        "variant_position": [10, 20],
        "variant_allele": [["A", "G", "T"], ["A", "G", ""]],
        "call_genotype": [[[0, 1], [1, 2], [2, 2]], [[0, 0]] * 3],
        "call_DS": np.array([[np.nan] * 3, [1.75, 0.25, 0.5]], np.float32),
    }
    group = zarr.open_group(tmp_path / "g.vcz", mode="w")
    for name, content in arrays.items():
        values = np.array(content)
        group.create_array(name, shape=values.shape, dtype=str if values.dtype.kind == "U" else values.dtype)[:] = (
            values
        )
    assert make(IDS, genotypes={"g": tmp_path / "g.vcz"}).views["g"].values.T.tolist() == [
        [1, 1, 0],
        [0, 1, 2],
        [1.75, 0.25, 0.5],
    ]
    group["call_DS"][0] = 1
    with pytest.raises(InputError, match="site 1:10: DS must have one value for each ALT"):
        make(IDS, genotypes={"g": tmp_path / "g.vcz"})


def test_upper_case_files_a_psam_without_header_and_one_fam_for_many(make, tool, tmp_path):
    pytest.importorskip("pgenlib", reason="coreg-dask[genotypes] is not installed")
    calls = np.array([[0], [1], [2]], np.int8)
    about = {"iid": IDS, "chromosome": ["1"], "bp_position": [5], "allele_1": ["A"], "allele_2": ["G"]}
    to_bed(tmp_path / "g.bed", calls, properties=about)
    tool("plink2", "--bfile", "g", "--make-pgen", "--out", "p")
    (tmp_path / "p.psam").write_text((tmp_path / "g.fam").read_text())
    for suffix in ("bed", "bim", "fam"):
        (tmp_path / f"g.{suffix}").rename(tmp_path / f"G.{suffix.upper()}")
    study = make(IDS, genotypes={"a": tmp_path / "G.BED", "b": tmp_path / "G", "c": tmp_path / "p.pgen"})
    assert [view.values.tolist() for view in study.views.values()] == [calls.tolist()] * 3
    (tmp_path / "G.FAM").rename(tmp_path / "all.fam")
    study = make(IDS, genotypes={"a": tmp_path / "G.BED"}, sample=tmp_path / "all.fam")
    assert study.views["a"].values.tolist() == calls.tolist()


def save_maps(folder, values, affine, image_class=nib.Nifti1Image, suffix=".nii"):
    for number, each in enumerate(values):
        nib.save(image_class(each, affine), folder / f"s{number}{suffix}")
    return [f"s{number}" for number in range(len(values))], {"v": folder / f"{{id}}{suffix}"}


@pytest.mark.parametrize(
    ("shape", "image_class", "suffix"),
    [
        ((642, 1, 1), nib.Nifti1Image, ".nii"),
        ((27307, 1, 6), nib.Nifti1Image, ".nii"),
        ((107, 1, 6), nib.MGHImage, ".mgh"),
    ],
)
def test_surfaces_in_formats_for_volumes(make, tmp_path, shape, image_class, suffix):
    values = np.random.default_rng(0).random((2, np.prod(shape)), np.float32)
    ids, images = save_maps(tmp_path, [row.reshape(shape, order="F") for row in values], np.eye(4), image_class, suffix)
    meta = (study := make(ids, images=images)).meta["v"]
    assert (meta.kind, meta.features.index[500]) == ("surface", "vertex_500")
    np.testing.assert_array_equal(study.source("v").take([500, 641]), values.T[[500, 641]])
    back, content = map_file(meta, values[0])
    (tmp_path / f"back{back}").write_bytes(content)
    np.testing.assert_array_equal(
        nib.load(tmp_path / f"back{back}").dataobj, nib.load(tmp_path / f"s0{suffix}").dataobj
    )


@pytest.mark.parametrize(
    ("shape", "size", "corner", "code", "expected"),
    [
        ((91, 109, 91), (-2, 2, 2), (90, -126, -72), 2, True),
        ((53, 63, 52), (-3, 3, 3), (78, -112, -70), 2, True),
        ((99, 117, 95), (2, 2, 2), (-98, -134, -72), 2, True),
        ((97, 115, 97), (2, 2, 2), (-96.5, -132.5, -78.5), 1, True),
        ((91, 109, 91), (-2, 2, 2), (90, -126, -72), 3, False),
        ((91, 109, 91), (-2, 2, 2), (90, -108, -90), 2, False),
        ((256, 256, 256), (1, 1, 1), (-128, -128, -128), 1, False),
    ],
)
def test_standard_grids_are_mni_space(shape, size, corner, code, expected):
    assert is_mni(shape, nib.affines.from_matvec(np.diag(size), corner), code) is expected


def test_the_user_declares_the_space_and_the_sides(make, tmp_path):
    values = np.random.default_rng(0).random((2, 5, 3, 3), np.float32)
    ids, images = save_maps(tmp_path, values, None, nib.AnalyzeImage, ".img")
    for orientation, first_x in (("radiological", 2), ("neurological", -2)):
        meta = make(ids, images=images, orientation=orientation, space="mni", mask="none").meta["v"]
        assert (meta.features["x"].iloc[0], meta.geometry["handedness_known"]) == (first_x, True)
        assert volume(meta, values[0].ravel()).header["sform_code"] == 4


@pytest.mark.parametrize("outside", [0.05, 1])
def test_a_mask_is_derived_where_the_values_show_a_head(make, tmp_path, outside):
    distance = np.linalg.norm(np.indices((16, 16, 16)) - 7.5, axis=0)
    values = np.random.default_rng(0).normal(size=(8, 16, 16, 16)) * np.where(
        (distance < 6) & (distance > 2), 1, outside
    )
    ids, images = save_maps(tmp_path, values.astype(np.float32), np.eye(4))
    meta = make(ids, images=images).meta["v"]
    kept = volume(meta, np.ones(meta.width)).get_fdata() > 0
    assert kept[distance < 6].all() and kept[distance > 7.5].any() == (outside == 1)
    assert ("derived" in meta.geometry["mask"]) == (outside < 1)


@pytest.mark.slow
def test_real_unmasked_maps_get_the_brain_mask(make, data):
    from nilearn.datasets import load_mni152_brain_mask
    from nilearn.image import resample_to_img

    folder = data / "wager2008_emoreg"
    study = make(folder / "participants.csv", images={"v": folder / "{id}.img"}, orientation="neurological")
    meta, voxels = study.meta["v"], study.views["v"].to_pandas()
    brain = resample_to_img(load_mni152_brain_mask(), volume(meta, np.ones(meta.width)), interpolation="nearest")
    assert brain.get_fdata()[tuple(meta.features[list("ijk")].to_numpy().T)].mean() > 0.995
    correlations = np.corrcoef(voxels["voxel_38_40_16"], study.samples["X_RVLPFC"])
    assert correlations[0, 1] == pytest.approx(0.987, abs=1e-3) and meta.features.loc["voxel_38_40_16", "x"] > 0
    assert (meta.width, meta.filters[0]) == (34_712, "inside the MNI152 brain mask")


def test_variation_that_float32_cannot_hold_is_noted(make, tmp_path):
    values = np.random.default_rng(0).normal(size=(4, 2, 2, 2))
    values[:, 1, 1] += 1e9
    ids, images = save_maps(tmp_path, values, np.eye(4))
    assert "cannot hold the variation of 2 points, such as voxel_1_1_0" in make(ids, images=images).notes[0]
