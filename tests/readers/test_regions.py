"""Atlases, gene ranges and tables of regions, against nilearn, PLINK and brute force."""

import gzip
import json
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.errors import InputError
from coreg_dask.readers.images import open_maps
from coreg_dask.readers.regions import read_region_file

SNPS = pd.DataFrame(
    {"chromosome": ["1", "1", "1", "1", "2", "23", "1"], "position": [1000, 1001, 2000, 2001, 1500, 1500, 0]},
    index=list("abcdefg"),
)
LISTED = {"A": ["b", "c"], "B": ["f"]}


def members(regions, features):
    rows = zip(regions.table["region"], regions.members.toarray(), strict=True)
    return {name: features.index[row > 0].tolist() for name, row in rows}


def from_text(folder, text, name="regions.txt", features=SNPS, **options):
    (folder / name).write_text(text)
    return read_region_file(folder / name, "snps", "genotypes", features, {}, **options)


def view_of(path):
    grid = open_maps(path)
    features = grid.features(grid.ordered(np.ones(grid.size, bool)))
    return "image", features.set_axis(grid.names(features)), grid.geometry()


def save(path, values, affine=None):
    nib.save(nib.Nifti1Image(np.asarray(values, np.float32), np.eye(4) if affine is None else affine), path)
    return path


@pytest.fixture
def atlas(tmp_path):
    """Four voxels in a row, with the codes 0, 1, 2 and 2."""
    return save(tmp_path / "parts.nii.gz", np.reshape([0, 1, 2, 2], (4, 1, 1)))


@pytest.mark.parametrize(
    ("image", "labels", "separator"), [("aal.nii.gz", "aal.nii.txt", " "), ("atlas_aal.nii.gz", "labels_aal.csv", ",")]
)
def test_an_atlas_on_an_oblique_flipped_grid_is_as_nilearn_resamples_it(data, tmp_path, image, labels, separator):
    from nilearn.image import resample_to_img

    affine = np.array([[-4.3, 0.31, 0, 83.17], [0.27, 4.7, 0.2, -119.13], [0, -0.23, 5.1, -60.19], [0, 0, 0, 1]])
    grid = save(tmp_path / "grid.nii", np.ones((40, 44, 30)), np.diag([*[np.pi / 3] * 3, 1]) @ affine)
    regions = read_region_file(data / "aal" / image, "maps", *view_of(grid))
    expected = resample_to_img(data / "aal" / image, grid, interpolation="nearest").get_fdata().ravel().astype(int)
    names = dict(line.split(separator)[:2] for line in (data / "aal" / labels).read_text().strip().splitlines())
    codes = np.array([int(code) for name in regions.table["region"] for code in names if names[code] == name])
    assert len(codes) > 110
    # A voxel within rounding of halfway may go either way.
    assert np.count_nonzero(codes @ regions.members != expected) <= 3
    assert json.loads(json.dumps(regions.origin))["labels"].endswith(labels)


def test_an_analyze_view_is_told_that_its_sides_are_unknown(data):
    view = view_of(next((data / "wager2008_emoreg").glob("**/*.hdr")))
    notes = read_region_file(data / "aal/aal.nii.gz", "maps", *view).origin["notes"]
    assert [note for note in notes if "Left and right are unknown in view 'maps'" in note]


@pytest.mark.parametrize(
    "text",
    [
        "1 Frontal Pole\n2 Area 4\n",
        "index name\n1 Frontal Pole\n2 Area 4\n",
        "# No. Name R G B A\n0  Unknown  0 0 0 0\n1  Frontal Pole  9 2 1 0\n2  Area 4  1 1 2 0\n",
        '0 0 0 0 0 0 0 "Clear Label"\n1 2 0 0 1 1 1 "Frontal Pole"\n2 1 255 0 1 1 1 "Area 4"\n',
        "FP\tFrontal Pole\t1\r\nA4\tArea 4\t2\r\n",
        "index\tabbreviation\tname\n2.0\tA4\tArea 4\n1.0\tFP\tFrontal Pole\n",
        '"index","name"\n"1","Frontal Pole"\n"2","Area 4"\n',
        ",index,name\n1,0,Background\n2,1,Frontal Pole\n3,2,Area 4\n",
    ],
)
def test_label_files_of_common_layouts(atlas, text):
    atlas.with_name("parts.txt").write_text(text)
    view = view_of(atlas)
    found = members(read_region_file(atlas, "maps", *view), view[1])
    assert found == {"Frontal Pole": ["voxel_1_0_0"], "Area 4": ["voxel_2_0_0", "voxel_3_0_0"]}


def test_regions_keep_distinct_names_without_labels_or_with_shared_ones(atlas, tmp_path):
    bare = read_region_file(atlas, "maps", *view_of(atlas))
    assert bare.table["region"].tolist() == ["1", "2"]
    assert "`region_labels`" in bare.origin["notes"][1]
    (tmp_path / "names.csv").write_text("1,Insula\n2,Insula\n")
    shared = read_region_file(atlas, "maps", *view_of(atlas), labels=tmp_path / "names.csv")
    assert shared.table["region"].tolist() == ["Insula (1)", "Insula (2)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,first\n1,second\n", "no name for 1 of the atlas's 2 codes"),
        ("first\nsecond\n", "not a label file"),
        ("index,name\n", "not a label file"),
        ("1,first\n2,second\n1,third\n", "line 3 names code 1"),
    ],
)
def test_labels_that_could_misname_a_region_are_refused(atlas, text, message):
    atlas.with_name("parts.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_region_file(atlas, "maps", *view_of(atlas))


@pytest.mark.parametrize(
    ("values", "shift", "message"),
    [
        (np.ones((4, 1, 1)), 50, "same space"),
        (np.full((4, 1, 1), 0.4), 0, "fractions"),
        (np.ones((4, 1, 1, 2)), 0, "one"),
    ],
)
def test_an_image_that_is_no_atlas_of_the_view_is_refused(atlas, tmp_path, values, shift, message):
    other = save(tmp_path / "other.nii", values, nib.affines.from_matvec(np.eye(3), [shift, 0, 0]))
    with pytest.raises(InputError, match=message):
        read_region_file(other, "maps", *view_of(atlas))


def test_an_atlas_is_refused_for_snps(atlas):
    with pytest.raises(InputError, match="not ingested from volumes"):
        read_region_file(atlas, "snps", "genotypes", SNPS, {})


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="plink1.9 is not installed")
@pytest.mark.parametrize("window", [0, 20])
def test_genes_hold_the_snps_that_plink_gives_them(data, tmp_path, window):
    genes, prefix = data / "genes/glist-hg19", data / "kg_eur/EUR_subset"
    command = f"plink1.9 --make-set-border {window} --write-set --threads 1 --memory 500".split()
    subprocess.run([*command, "--bfile", prefix, "--make-set", genes], cwd=tmp_path, check=True, capture_output=True)
    sets = [part.split() for part in (tmp_path / "plink.set").read_text().split("END\n")]
    expected = {words[0]: set(words[1:]) for words in sets if words[1:]}
    columns = {"names": ["chromosome", "feature", "position"], "usecols": [0, 1, 3], "dtype": {"chromosome": str}}
    snps = pd.read_csv(f"{prefix}.bim", sep=r"\s+", index_col="feature", **columns)
    regions = read_region_file(genes, "snps", "genotypes", snps, {}, window=window)
    rows = zip(regions.table["region"], regions.members.tolil().rows, strict=True)
    assert len(expected) > 3000
    assert {name: set(snps.index[row]) for name, row in rows} == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glist", "1 1001 2000 A\nX 1400 1600 B\n"),
        ("glist", "chr1 1001 2000 A\nchr23 1400 1600 B\n"),
        ("glist", "1.0\t1,001\t2,000\tA\nx\t1400.0\t1.6E3\tB\n"),
        ("genes.csv", "Gene name;Chr;Start;End\nA;1;1.001;2.000\nB;X;1.400;1.600\n"),
        ("genes.csv", "chr01,1000,2000,A\nchrX,1399,1600,B\n"),
        ("genes.csv", "1.0E+00,1001,2000,A\n2.3E+01,1400,1600,B\n"),
        ("genes.bed", "1\t1000\t2000\tA\nX\t1399\t1600\tB\n"),
        ("genes.txt", 'browser hide all\ntrack name="my genes"\nchr1\t1000\t2000\tA\nchrX\t1399\t1600\tB\n'),
        ("genes.txt", "1\t1000\t2000\tA\t0\t+\nX\t1399\t1600\tB\t0\t-\n"),
        ("genes.txt", "chrom\tchromStart\tchromEnd\tname\n1\t1000\t2000\tA\nX\t1399\t1600\tB\n"),
    ],
)
def test_gene_lists_and_bed_files_give_the_same_genes(tmp_path, name, text):
    regions = from_text(tmp_path, text, name)
    assert members(regions, SNPS) == LISTED
    assert regions.table[["start", "end"]].to_numpy().tolist() == [[1001, 2000], [1400, 1600]]


def test_a_compressed_bed_file_without_names_is_named_by_its_ranges(tmp_path):
    (tmp_path / "peaks.gz").write_bytes(gzip.compress(b"1\t1000\t2000\n"))
    regions = read_region_file(tmp_path / "peaks.gz", "snps", "genotypes", SNPS, {})
    assert members(regions, SNPS) == {"1:1001-2000": ["b", "c"]}


def test_chromosome_23_is_not_x_in_a_species_that_has_both(tmp_path):
    assert members(from_text(tmp_path, "23 1 2000 A\nX 1 2000 B\n"), SNPS) == {"A": ["f"]}


@given(
    st.lists(st.tuples(st.sampled_from("12"), st.integers(1, 3000), st.integers(0, 900), st.sampled_from("ABC"))),
    st.integers(0, 1200),
)
def test_genes_are_the_union_of_their_widened_ranges(tmp_path_factory, ranges, margin):
    ranges = [("2", 1500, 0, "A"), *ranges]
    text = "".join(f"{chromosome} {start} {start + length} {name}\n" for chromosome, start, length, name in ranges)
    expected = {}
    for snp, (chromosome, position) in SNPS.iterrows():
        for name in {n for c, a, d, n in ranges if c == chromosome and a - margin <= position <= a + d + margin}:
            if position:
                expected.setdefault(name, []).append(snp)
    regions = from_text(tmp_path_factory.mktemp("genes"), text, window=margin / 1000)
    assert members(regions, SNPS) == expected
    assert regions.members.max() == 1


@pytest.mark.parametrize(
    "text",
    [
        "b A\nc A\nf B\n",
        "SNP,Locus name\nb,A\nc,A\nf,B\nc,A\ng,NA\n",
        "A\tb\nA\tC\nB\tf\nB\tabsent\n",
        "region;p;feature\nA;0,1;b\nA;0,2;c\nB;0,3;f\n",
    ],
)
def test_tables_with_or_without_a_header(tmp_path, text):
    regions = from_text(tmp_path, text)
    assert (regions.kind, members(regions, SNPS)) == ("table", LISTED)
    assert ("'absent'" in regions.origin["notes"][-1]) == ("absent" in text)


def test_numbers_that_a_spreadsheet_gave_decimals_still_name_features_and_regions(tmp_path):
    features = pd.DataFrame(index=["7", "12", "1.5"])
    regions = from_text(tmp_path, "12.0,3.0\n7,3\n1.5,Area\N{NO-BREAK SPACE}4\n", features=features)
    assert members(regions, features) == {"3": ["7", "12"], "Area 4": ["1.5"]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 1000 2000 A\n1 soon 2000 B\n", {}, "line 2: the start 'soon'"),
        ("1 1000 2000 A\n1 1000.5 2000 B\n", {}, "line 2: the start '1000.5'"),
        ("1 1000 2000 A\n1 2000 1000 B\n", {}, "line 2 .* ends before it starts"),
        ("1 1 1000 2000 + A\n2 1 1500 2500 - B\n", {}, "positions where the genes' names should be"),
        ("1 1000 2000 A\nNA 1000 2000 B\n", {}, "line 2 has no chromosome"),
        ("7 1000 2000 A\n", {}, "genome build"),
        ("1 1000 2000 A\n", {"window": -1}, "`gene_window`"),
        ("1 1000 2000 A\n", {"features": SNPS.assign(position=0)}, "have no positions"),
        ("rs1 TYR\nrs2 TYR\n", {}, "names such as 'a'"),
        ("a\nb\n", {}, "has two columns"),
        ("", {}, "no rows"),
    ],
)
def test_bad_files_are_refused_with_their_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text, **options)


@pytest.mark.parametrize(("name", "message"), [("calls.bed", "holds genotypes"), ("genes.txt", "Save it as UTF-8")])
def test_a_file_that_is_not_text_is_refused(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"\x6c\x1b\x01\xff\xfe")
    with pytest.raises(InputError, match=message):
        read_region_file(tmp_path / name, "snps", "genotypes", SNPS, {})


@pytest.mark.parametrize(
    "text",
    [
        "#chrom\tchromStart\tchromEnd\tname\n1\t1000\t2000\tA\nX\t1000\t2000\tB\n",
        "#gene\tchr\tstart\tend\nA\t1\t1001\t2000\nB\tX\t1001\t2000\n",
        "# gene chr start end\nA 1 1001 2000\nB X 1001 2000\n",
        "# gene list by chr from start to end\n1 1001 2000 A\nX 1001 2000 B\n",
        "1 1001 2000 + A\nX 1001 2000 + B\n",
        "chr,start,end,strand,external_gene_name\n1,1001,2000,+,A\nX,1001,2000,+,B\n",
        "Strand,chr,start,end,Gene stable ID\n1,1,1001,2000,A\n1,X,1001,2000,B\n",
        ",chr,start,end,genes\n1,1,1001,2000,A\n2,X,1001,2000,B\n",
    ],
)
def test_commented_headers_count_and_strands_and_row_numbers_name_no_gene(tmp_path, text):
    assert members(from_text(tmp_path, text), SNPS) == LISTED


@pytest.mark.parametrize(
    "text",
    [
        "1 Frontal Pole\n2 3rd Ventricle\n",
        "1,Frontal\N{NO-BREAK SPACE}Pole\n2,3rd Ventricle\n",
        ",name,intensity\n1,3rd Ventricle,2\n2,Frontal Pole,1\n",
    ],
)
def test_labels_may_start_with_a_digit_and_row_numbers_are_no_codes(atlas, text):
    atlas.with_name("parts.txt").write_text(text, encoding="utf-8")
    assert read_region_file(atlas, "v", *view_of(atlas)).table["region"].tolist() == ["Frontal Pole", "3rd Ventricle"]


GTF = 'chr{}\tX\t{}\t{}\t{}\t.\t+\t.\tgene_id "{}"; gene_name "{}";\n'
GENE_PRED = "\t+\t{0}\t{1}\t{0}\t{1}\t1\t{0},\t{1},"


@pytest.mark.parametrize(
    "text",
    [
        GTF.format(1, "gene", 1001, 2000, "E1", "A")
        + GTF.format(1, "exon", 900, 1100, "E1", "A")
        + GTF.format("X", "gene", 1400, 1600, "E2", "B"),
        GTF.format(1, "exon", 1001, 1100, "E1", "A")
        + GTF.format(1, "exon", 1900, 2000, "E1", "A")
        + GTF.format("X", "exon", 1400, 1600, "E2", "B"),
        "##gff-version 3\nNC_000001.11\tX\tregion\t1\t9000\t.\t+\t.\tID=r\n"
        "NC_000001.11\tX\tgene\t1001\t2000\t.\t+\t.\tID=g1;Name=A;note=a%3Bb\n###\n"
        "NC_000023.11\tX\tncRNA_gene\t1400\t1600\t.\t-\t.\tID=g2;Name=B\n##FASTA\n>1\nACGT\n",
        "#name\tchrom\tstrand\ttxStart\ttxEnd\tname2\nNM_1\tchr1\t+\t1000\t2000\tA\nNM_2\tchrX\t-\t1399\t1600\tB\n",
        "#hg19.knownGene.chrom\thg19.knownGene.txStart\thg19.knownGene.txEnd\thg19.kgXref.geneSymbol\n"
        "chr1\t1000\t2000\tA\nchrX\t1399\t1600\tB\n",
        f"5\tNM_1\tchr1{GENE_PRED.format(1000, 2000)}\t0\tA\tcmpl\tcmpl\t0,\n"
        f"5\tNM_2\tchrX{GENE_PRED.format(1399, 1600)}\t0\tB\tcmpl\tcmpl\t0,\n",
        f"A\tNM_1\tchr1{GENE_PRED.format(1000, 2000)}\nB\tNM_2\tchrX{GENE_PRED.format(1399, 1600)}\n",
    ],
)
def test_annotations_give_the_same_genes(tmp_path, text):
    regions = from_text(tmp_path, text)
    assert members(regions, SNPS) == LISTED
    assert regions.table[["start", "end"]].to_numpy().tolist() == [[1001, 2000], [1400, 1600]]


def test_different_genes_with_one_name_stay_apart(tmp_path):
    text = GTF.format(1, "gene", 900, 1000, "E1", "U6") + GTF.format(2, "gene", 1400, 1600, "E2", "U6")
    assert members(from_text(tmp_path, text), SNPS) == {"U6 (E1)": ["a"], "U6 (E2)": ["e"]}
    dated = from_text(tmp_path, "1,900,1000,1-Mar\n2,1400,1600,1-Mar\n")
    assert members(dated, SNPS) == {"1-Mar (1:900-1000)": ["a"], "1-Mar (2:1400-1600)": ["e"]}
    assert "spreadsheet" in dated.origin["notes"][1]
    with pytest.raises(InputError, match="'1-Mar' is a date"):
        from_text(tmp_path, "a,1-Mar\ne,1-Mar\n")


@pytest.mark.parametrize("chromosome", ["PAR1", "XY", "25", "X"])
def test_genes_on_x_hold_pseudoautosomal_snps(tmp_path, chromosome):
    snps = pd.DataFrame({"chromosome": [chromosome], "position": [600_000]}, ["rs1"])
    assert members(from_text(tmp_path, "chrX\t585078\t620146\tSHOX\n", features=snps), snps) == {"SHOX": ["rs1"]}
