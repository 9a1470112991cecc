"""Small simulated files in the shapes in which five sources hand out their data."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

PEOPLE = 24
PAGE = Path(__file__).parents[2] / "docs/cohorts.md"


def write_all(folder):
    for write in (abcd, adni, ukb, freesurfer, cbioportal):
        (folder / write.__name__).mkdir()
        write(folder / write.__name__, np.random.default_rng(0))


def measures(rng, names, rows=PEOPLE):
    return pd.DataFrame(rng.normal(2.5, 0.2, (rows, len(names))).round(3), columns=names)


def calls(path, rng, ids):
    to_bed(path, rng.integers(0, 3, (len(ids), 6), np.int8), properties={"iid": ids})


def abcd(folder, rng):
    ids = [f"NDAR_INV{number:04}AB" for number in range(PEOPLE)]
    tables = {
        "abcd_tbss01": ["nihtbx_totalcomp_uncorrected"],
        "abcd_smrip10201": ["smri_thick_cdk_banksstslh", "smri_thick_cdk_cuneuslh", "smri_area_cdk_cuneuslh"],
    }
    for name, columns in tables.items():
        about = {
            "collection_id": 2573,
            f"{name}_id": rng.permutation(2 * PEOPLE),
            "subjectkey": 2 * ids,
            "src_subject_id": 2 * ids,
            "interview_age": 108 + np.arange(2 * PEOPLE) % 7,
            "sex": PEOPLE * ["F", "M"],
            "eventname": np.repeat(["baseline_year_1_arm_1", "2_year_follow_up_y_arm_1"], PEOPLE),
        }
        table = pd.DataFrame(about).join(measures(rng, columns, 2 * PEOPLE))
        descriptions = [*table.columns[:2], *(f"What {column} holds" for column in table.columns[2:])]
        table = pd.concat([pd.DataFrame([descriptions], columns=table.columns), table])
        table.to_csv(folder / f"{name}.txt", sep="\t", index=False, quoting=csv.QUOTE_ALL)
    calls(folder / "genotypes.bed", rng, ids)


def adni(folder, rng):
    numbers = rng.choice(900, PEOPLE, replace=False) + 2
    ids = [f"002_S_{number:04}" for number in numbers]
    merged = {"RID": np.tile(numbers, 2), "PTID": 2 * ids, "VISCODE": np.repeat(["bl", "m06"], PEOPLE)}
    merged |= {"PTGENDER": PEOPLE * ["Male", "Female"]}
    pd.DataFrame(merged).join(measures(rng, ["AGE", "ADAS13"], 2 * PEOPLE)).to_csv(
        folder / "ADNIMERGE.csv", index=False
    )
    scans = {"COLPROT": "ADNI1", "RID": np.tile(numbers, 2), "VISCODE": np.repeat(["sc", "m06"], PEOPLE)}
    scans |= {"IMAGEUID": rng.permutation(2 * PEOPLE), "OVERALLQC": ["Fail", *["Pass"] * (2 * PEOPLE - 1)]}
    table = pd.DataFrame(scans).join(measures(rng, ["ST13TA", "ST14TA", "ST15TA", "ST13SA"], 2 * PEOPLE))
    table.loc[1, "ST13TA"] = -4
    table.to_csv(folder / "UCSFFSX.csv", index=False)
    calls(folder / "genotypes.bed", rng, ids)
    (folder / "ingest.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1])


def ukb(folder, rng):
    from bgen import BgenWriter

    ids = 1000010 + rng.choice(9000, PEOPLE, replace=False)
    table = pd.DataFrame({"eid": ids, "31-0.0": np.arange(PEOPLE) % 2, "1160-0.0": [-1, -3, *rng.integers(5, 10, 22)]})
    table = table.join(measures(rng, ["21003-2.0", "25011-2.0", "25012-2.0", "25011-3.0"]))
    table.loc[20:, ["25011-2.0", "25012-2.0"]] = np.nan
    table.to_csv(folder / "ukb.csv", index=False)
    lines = "".join(f"{each} {each} 0 1\n" for each in (-1, *ids))
    (folder / "ukb22828_c1_b0_v3.sample").write_text("ID_1 ID_2 missing sex\n0 0 0 D\n" + lines)
    for chromosome in "12":
        with BgenWriter(folder / f"ukb22828_c{chromosome}_b0_v3.bgen", PEOPLE + 1) as file:
            shares = rng.dirichlet([1, 1, 1], PEOPLE + 1)
            file.add_variant("", f"rs{chromosome}", f"0{chromosome}", 1000, ["A", "G"], shares)


def freesurfer(folder, rng):
    ids = [f"sub-{number:02}" for number in range(PEOPLE)]
    measures(rng, ["score"]).set_axis(ids).to_csv(folder / "participants.tsv", sep="\t", index_label="participant_id")
    whole = measures(rng, ["BrainSegVolNotVent", "eTIV"]) * 5e5
    for side in ("lh", "rh"):
        table = measures(rng, [f"{side}_{name}_thickness" for name in ("bankssts", "cuneus", "MeanThickness")])
        table.join(whole).set_axis(ids).to_csv(folder / f"{side}.tsv", sep="\t", index_label=f"{side}.aparc.thickness")


def cbioportal(folder, rng):
    patients = [f"TCGA-A1-{number:04}" for number in range(PEOPLE)]
    samples = [f"{each}-01" for each in patients] + [f"{patients[0]}-06"]
    tables = {
        "patient": {
            "PATIENT_ID": patients,
            "AGE": rng.integers(30, 80, PEOPLE),
            "ER": ["[Not Available]", *"+-" * 11, "+"],
        },
        "sample": {
            "PATIENT_ID": [*patients, patients[0]],
            "SAMPLE_ID": samples,
            "SAMPLE_TYPE": PEOPLE * ["Primary"] + ["Metastasis"],
        },
    }
    for name, columns in tables.items():
        above = "".join("#" + "\t".join([text] * 3) + "\n" for text in ("A name", "What it is", "STRING", "1"))
        (folder / f"data_clinical_{name}.txt").write_text(above + pd.DataFrame(columns).to_csv(sep="\t", index=False))
    genes = pd.DataFrame({"Hugo_Symbol": ["ESR1", "ERBB2", "ERBB2", ""], "Entrez_Gene_Id": [2099, 2064, 2065, 9]})
    genes.join(measures(rng, samples, 4)).to_csv(folder / "data_mrna_seq_v2_rsem.txt", sep="\t", index=False)
