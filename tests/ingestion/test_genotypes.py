import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from bed_reader import to_bed

import coreg_dask as cd
from coreg_dask.errors import InputError

NAN = np.nan
HEADER = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##contig=<ID=chrX>
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DS,Number=A,Type=Float,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT 000 02003 c
"""
CALLS = """chr1 10 rs1 A G . . . GT 0/0 1|0 1/1
chr1 20 rs2 A C,T . . . GT 1/2 2/2 0/1
chr1 30 . A G . . . GT ./. ./1 0/1
chrX 40 rs4 A G . . . GT 1 0 0/1
"""
CODED = {
    "rs1": [0, 1, 2],
    "rs2:C": [1, 0, 1],
    "rs2:T": [1, 2, 0],
    "1:30:A:G": [NAN, NAN, 1],
    "rs4": [2, 0, 1],
}
DOSAGES = """chr1 10 rs1 A G . . . GT:DS 0/0:0.25 0/1 ./.:1.5
chrX 40 rs4 A G . . . GT:DS 1:0.75 0:0 0/1:1.125
"""
IDS = ["000", "02003", "c"]


@pytest.fixture(autouse=True)
def libraries():
    for name in ("bgen", "cyvcf2", "pgenlib"):
        pytest.importorskip(name, reason="coreg-dask[genotypes] is not installed")


def write_vcf(path, body):
    path.write_text((HEADER + body).replace(" ", "\t"))
    return path


def columns(study):
    return study.views["g"].to_pandas().to_dict("list")


def assert_same_counts(study, raw):
    """Compare with PLINK's own export, whichever allele each side counts."""
    expected = pd.read_csv(raw, sep=r"\s+", dtype={"IID": str}).set_index("IID").iloc[:, 5:].loc[study.samples.index]
    features, values = study.meta["g"].features, study.views["g"].values
    same = expected.columns == features.index + "_" + features["allele"]
    assert (same | (expected.columns == features.index + "_" + features["other_allele"])).all()
    np.testing.assert_allclose(values, np.where(same, expected, 2 - expected), atol=1e-3)


@pytest.fixture
def bed(tmp_path):
    calls = np.array([[0, 0, 1, 2], [0, 1, -127, 2], [0, 0, -127, 2], [0, 0, 1, 1], [0, 0, 2, 0]], np.int8)
    to_bed(tmp_path / "g.bed", calls, properties={"iid": list("abcde"), "sid": list("wxyz")})
    return tmp_path / "g.bed"


def test_one_coding_for_multiallelic_haploid_and_half_missing_calls(make, tmp_path):
    study = make(IDS, genotypes={"g": write_vcf(tmp_path / "g.vcf", CALLS)})
    np.testing.assert_equal(columns(study), CODED)
    assert study.source("g").dtype == np.int8
    assert study.meta["g"].features.loc["rs2:T"].tolist() == ["1", 20, "T", "A"]


@pytest.mark.parametrize("form", ["bcf", "pgen"])
def test_conversions_keep_that_coding(make, tool, tmp_path, form):
    write_vcf(tmp_path / "g.vcf", CALLS.replace("chrX", "chr1"))
    if form == "bcf":
        tool("bcftools", "view", "-Ob", "-o", "g.bcf", "g.vcf")
    else:
        tool("plink2", "--vcf", "g.vcf", "--vcf-half-call", "m", "--make-pgen", "vzs", "--out", "g")
    np.testing.assert_equal(columns(make(IDS, genotypes={"g": tmp_path / f"g.{form}"})), CODED)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_vcf_zarr_keeps_that_coding(make, tmp_path, zarr_format):
    calls = [
        [[0, 0], [1, 0], [1, 1]],
        [[1, 2], [2, 2], [0, 1]],
        [[-1, -1], [-1, 1], [0, 1]],
        [[1, -2], [0, -2], [0, 1]],
    ]
    arrays = {
        "sample_id": IDS,
        "contig_id": ["chr1", "chrX"],
        "variant_contig": [0, 0, 0, 1],
        "variant_position": [10, 20, 30, 40],
        "variant_id": ["rs1", "rs2", ".", "rs4"],
        "variant_allele": [["A", "G", ""], ["A", "C", "T"], ["A", "G", ""], ["A", "G", ""]],
        "call_genotype": calls,
    }
    group = zarr.open_group(tmp_path / "g.vcz", mode="w", zarr_format=zarr_format)
    for name, content in arrays.items():
        values = np.array(content)
        dtype = str if values.dtype.kind == "U" else "int8"
        group.create_array(name, shape=values.shape, dtype=dtype, chunks=(3,) * values.ndim)[:] = values
    np.testing.assert_equal(columns(make(IDS, genotypes={"g": tmp_path / "g.vcz"})), CODED)


def test_bgen_keeps_that_coding(make, tmp_path):
    from bgen import BgenWriter

    with BgenWriter(tmp_path / "g.bgen", 3, samples=IDS) as file:
        phased = np.array([[1.0, 0, 1, 0], [0, 1, 1, 0], [0, 1, 0, 1]])
        file.add_variant("", "rs1", "01", 10, ["A", "G"], phased, phased=True)
        file.add_variant("", "rs2", "01", 20, ["A", "C", "T"], np.eye(6)[[4, 5, 1]])
        file.add_variant("", ".", "01", 30, ["A", "G"], np.array([[NAN] * 3, [NAN] * 3, [0, 1, 0]]))
        mixed = np.array([[0, 1, NAN], [1, 0, NAN], [0, 1, 0]])
        file.add_variant("", "rs4", "X", 40, ["A", "G"], mixed, ploidy=np.array([1, 1, 2], np.uint8))
    np.testing.assert_equal(columns(make(IDS, genotypes={"g": tmp_path / "g.bgen"})), CODED)


def test_dosages_are_preferred_to_calls(make, tmp_path):
    files = {"g": write_vcf(tmp_path / "g.vcf", DOSAGES)}
    study = make(IDS, genotypes=files)
    assert columns(study) == {"rs1": [0.25, 1, 1.5], "rs4": [1.5, 0, 1.125]}
    assert study.source("g").dtype == np.float32
    np.testing.assert_equal(
        columns(make(IDS, genotypes=files, hard_calls=True)), {"rs1": [0, 1, NAN], "rs4": [2, 0, 1]}
    )
    write_vcf(files["g"], DOSAGES.replace("0.25", "-1"))
    with pytest.raises(InputError, match="variant rs1 at 1:10 has the value -1"):
        make(IDS, genotypes=files)


@pytest.mark.parametrize(
    ("export", "suffix"),
    [
        (["A"], "raw"),
        (["vcf", "vcf-dosage=DS"], "vcf"),
        (["bcf", "vcf-dosage=DS-force"], "bcf"),
        (["bgen-1.1"], "bgen"),
        (["bgen-1.3", "ref-first"], "bgen"),
        (["A"], "pgen"),
    ],
)
def test_dosages_agree_with_plink(make, tool, tmp_path, export, suffix):
    tool("plink2", "--dummy", 21, 40, 0.05, "acgt", "dosage-freq=0.5", "--seed", 1, "--make-pgen", "--out", "g")
    tool("plink2", "--pfile", "g", "--export", *export, "--out", "g")
    tool("plink2", "--pfile", "g", "--export", "A", "--out", "truth")
    study = make([f"per{number}" for number in range(20, 2, -1)], genotypes={"g": tmp_path / f"g.{suffix}"})
    assert study.source("g").dtype == np.float32
    assert_same_counts(study, tmp_path / "truth.raw")


@pytest.mark.parametrize(
    ("export", "suffix"),
    [(["A"], "raw"), (["vcf", "vcf-dosage=DS"], "vcf"), (["bgen-1.2"], "bgen"), (["A"], "pgen")],
)
def test_men_count_0_to_2_on_x_in_every_export(make, tool, tmp_path, export, suffix):
    write_vcf(tmp_path / "x.vcf", DOSAGES.splitlines(keepends=True)[1].replace(" 40 ", " 9000000 "))
    (tmp_path / "x.psam").write_text("#IID SEX\n000 1\n02003 1\nc 2\n")
    tool("plink2", "--vcf", "x.vcf", "dosage=DS", "--psam", "x.psam", "--make-pgen", "--out", "g")
    tool("plink2", "--pfile", "g", "--export", *export, "--out", "g")
    study = make(IDS, genotypes={"g": tmp_path / f"g.{suffix}"})
    values, counted = study.views["g"].values[:, 0], study.meta["g"].features["allele"].item()
    np.testing.assert_allclose(values if counted == "G" else 2 - values, [1.5, 0, 1.125], atol=1e-3)


@pytest.mark.parametrize("name", [".bed", ".pgen", ".vcf.gz", ".bgen", ".raw", "_plink2.raw"])
def test_every_format_holds_plinks_calls(make, data, name):
    prefix = data / "kg_formats/chr22_500"
    study = make(data / "kg_eur/EUR_subset.pheno.covars", genotypes={"g": f"{prefix}{name}"})
    assert (study.views["g"].shape, study.source("g").dtype) == ((373, 500), np.int8)
    assert_same_counts(study, f"{prefix}{name if name.endswith('raw') else '.raw'}")
    if not name.endswith("raw"):
        assert study.meta["g"].features.iloc[0].tolist()[:2] == ["22", 28433076]


def test_every_format_gives_the_same_selection(make, data):
    prefix, names = data / "kg_formats/chr22_500", [".bed", ".pgen", ".vcf.gz", ".bgen", ".raw", "_plink2.raw"]
    study = make(f"{prefix}.fam", genotypes={f"g{at}": f"{prefix}{name}" for at, name in enumerate(names)})
    rng = np.random.default_rng(0)
    trait = study.views["g0"].values[:, [50, 250, 450]].sum(axis=1)
    outcome, voxels = trait + rng.normal(size=379), trait[:, np.newaxis] + 2 * rng.normal(size=(379, 20))
    selections = []
    for view in study.views.values():
        alpha = cd.MTCoReg(gamma=0.5, lam=0.05).fit([voxels, view.values], outcome).alpha_[1]
        selections.append(view["feature"].values[alpha != 0].tolist())
    assert 0 < len(selections[0]) < 100
    assert selections == [selections[0]] * len(names)


@pytest.mark.parametrize("name", ["sample.vcf.gz", "1kg_2020_chrM.vcf.gz", "plink_sim_10s_100v_10pmiss.vcf"])
def test_real_vcfs_agree_with_bcftools(make, tool, data, name):
    path = data / "bio2zarr_samples" / name
    tool("bcftools", "annotate", "-x", "INFO,^FORMAT/GT", "-Oz", "-o", "calls.vcf.gz", path)
    tool("bcftools", "norm", "-m-", "-o", "split.vcf", "calls.vcf.gz")
    rows = [line.split() for line in tool("bcftools", "query", "-f", r"%ALT[ %GT]\n", "split.vcf").splitlines()]
    alleles = [[call.replace("|", "/").split("/") for call in row[1:]] for row in rows]
    expected = [[NAN if "." in call else 2 * call.count("1") / len(call) for call in row] for row in alleles]
    study = make(tool("bcftools", "query", "-l", path).split(), genotypes={"g": path})
    np.testing.assert_array_equal(study.views["g"].T, expected)
    assert study.meta["g"].features["allele"].tolist() == [row[0] for row in rows]


def test_filters_agree_with_plink(make, tool, data, tmp_path):
    prefix = data / "hapmap3/HM3_thinned_autosomal_overlap"
    tool("plink1.9", "--bfile", prefix, "--nonfounders", "--maf", 0.2, "--geno", 0.002, "--write-snplist", "--out", "g")
    meta = make(f"{prefix}.fam", genotypes={"g": prefix}, maf=0.2, max_missing=0.002).meta["g"]
    assert meta.features.index.tolist() == (tmp_path / "g.snplist").read_text().split()
    log = (tmp_path / "g.log").read_text()
    assert f"{meta.dropped['missing in more than 0.2% of subjects']} variants removed due to missing" in log
    assert f"{meta.dropped['minor allele frequency below 0.2']} variants removed due to minor allele" in log


def test_the_mice_load_with_their_quirks(make, data):
    prefix = data / "mouse_hs1940/mouse_hs1940"
    study = make(f"{prefix}.fam", genotypes={"g": f"{prefix}.bed"})
    assert study.views["g"].shape == (1940, 12_226)
    assert (study.meta["g"].features["position"] <= 0).sum() == 1926
    best = study.views["g"].sel(feature="rs3665150").to_pandas()
    assert abs(best.corr(study.samples["PHENO1"])) == pytest.approx(0.40, abs=0.01)


def test_filters_look_at_the_studys_subjects_only(make, bed):
    everyone = make(list("abcde"), genotypes={"g": bed}, maf=0.1, max_missing=0.2)
    assert columns(everyone) == {"x": [0, 1, 0, 0, 0], "z": [2, 2, 2, 1, 0]}
    assert sorted(everyone.meta["g"].dropped.values()) == [1, 1]
    assert columns(make(list("eda"), genotypes={"g": bed}, maf=0.1, max_missing=0.2)) == {
        "y": [2, 1, 1],
        "z": [0, 1, 2],
    }


def test_one_file_per_chromosome_with_subjects_in_other_orders(make, tmp_path):
    for chromosome, ids, calls in [("10", "cab", [0, 1, 2]), ("2", "abcd", [0, 1, 2, 0])]:
        about = {"iid": list(ids), "sid": [f"rs{chromosome}"], "chromosome": [chromosome]}
        to_bed(tmp_path / f"chr{chromosome}.bed", np.array([calls], np.int8).T, properties=about)
    for pattern in ("chr{chr}.bed", "chr*"):
        study = make(list("abcd"), genotypes={"g": tmp_path / pattern})
        assert list(columns(study).items()) == [("rs2", [0, 1, 2]), ("rs10", [1, 2, 0])]
        assert study.left_out["subject"].tolist() == ["d"]


def test_chr_stands_for_chromosomes_only(make, tmp_path):
    for part in ("1", "X", "1_pruned", "all"):
        to_bed(
            tmp_path / f"chr{part}.bed", np.array([[0], [1]], np.int8), properties={"iid": ["a", "b"], "sid": [part]}
        )
    assert list(columns(make(["a", "b"], genotypes={"g": tmp_path / "chr{chr}.bed"}))) == ["1", "X"]


def test_a_fam_that_lost_a_line_is_refused(make, tmp_path):
    calls = np.random.default_rng(0).integers(0, 3, (7, 20), np.int8)
    to_bed(tmp_path / "g.bed", calls, properties={"iid": list("abcdefg")})
    fam = tmp_path / "g.fam"
    fam.write_text(fam.read_text().split("\n", 1)[1])
    with pytest.raises(InputError, match=r"g\.bed holds calls of more subjects than the 6"):
        make(list("bcd"), genotypes={"g": tmp_path / "g.bed"})


def test_a_sample_file_names_the_subjects_of_a_bgen_and_holds_phenotypes(make, tmp_path):
    from bgen import BgenWriter

    with BgenWriter(tmp_path / "g.bgen", 3, samples=list("abc")) as file:
        file.add_variant("", "rs1", "1", 10, ["A", "G"], np.eye(3))
    listing, header = tmp_path / "g.sample", "ID_1 ID_2 missing y\n0 0 0 P\n"
    listing.write_text(header + "f 0 0 1.5\nf x 0 NA\ng y 0 2.5\n")
    study = make(listing, genotypes={"g": tmp_path / "g.bgen"})
    np.testing.assert_equal(study.samples["y"].to_dict(), {"0": 1.5, "x": NAN, "y": 2.5})
    assert columns(study) == {"rs1": [0, 1, 2]}
    listing.write_text(header + "f c 0 1\nf b 0 2\ng a 0 3\n")
    with pytest.raises(InputError, match=r"g\.sample .* lists the subjects .* in another order"):
        make(listing, genotypes={"g": tmp_path / "g.bgen"})


def test_files_of_calls_and_of_dosages_make_one_view(make, tmp_path):
    files = [write_vcf(tmp_path / "1.vcf", CALLS), write_vcf(tmp_path / "2.vcf", DOSAGES)]
    found = columns(make(IDS, genotypes={"g": files}))
    np.testing.assert_equal(
        [found["1:30:A:G"], found["rs1:G"], found["rs1:G#2"]], [[NAN, NAN, 1], [0, 1, 2], [0.25, 1, 1.5]]
    )


def test_a_truncated_bed_is_refused_by_name(make, bed):
    bed.write_bytes(bed.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"g\.bed has 10 bytes.*need 11"):
        make(list("abc"), genotypes={"g": bed})


@pytest.mark.parametrize("cut", [2, 28, 5000])
@pytest.mark.parametrize("suffix", [".pgen", ".vcf.gz", ".bgen", ".vcf", ".raw"])
def test_any_truncated_file_is_refused_by_name(make, data, tmp_path, suffix, cut):
    shutil.copytree(data / "kg_formats", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    path = tmp_path / f"chr22_500{suffix}"
    whole = gzip.decompress(path.with_suffix(".vcf.gz").read_bytes()) if suffix == ".vcf" else path.read_bytes()
    path.write_bytes(whole[:-cut])
    with pytest.raises(InputError, match=path.name):
        make(tmp_path / "chr22_500.fam", genotypes={"g": path})


@pytest.mark.parametrize("damage", ["chr1 15 rs9 A G . . . GT 0/0 0/1\n", "chr1 15 rs9 A G . . . GT 0/0 0/2 0/1\n"])
def test_a_broken_record_is_refused(make, tmp_path, damage):
    with pytest.raises(InputError, match=r"g\.vcf"):
        make(IDS, genotypes={"g": write_vcf(tmp_path / "g.vcf", CALLS + damage + CALLS)})
