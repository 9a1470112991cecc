"""Reports as a reader meets them: sent alone, and opened in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver

import coreg_dask as cd

pytestmark = pytest.mark.slow

QUICK = {"folds": 5, "resamples": 20, "progress": False}
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"

LOOK = """
const all = selector => [...document.querySelectorAll(selector)];
const root = document.documentElement, faults = [];
if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
for (const image of all("img")) if (!image.naturalWidth || !image.alt) faults.push(`broken figure: ${image.alt}`);
for (const link of all("a")) if (!document.getElementById(link.hash.slice(1))) faults.push(`dead link: ${link.href}`);
for (const entry of performance.getEntriesByType("resource")) faults.push(`loads ${entry.name}`);
return faults;
"""
LOOK_AT_FIGURE = """
const frame = document.documentElement.getBoundingClientRect(), faults = [];
const labels = [...document.querySelectorAll("text")].map(text => [text.textContent, text.getBoundingClientRect()]);
const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
labels.forEach(([name, box], at) => {  // Peaks' numbers may meet, where the peaks lie behind each other.
    if (shared(box, frame, "left", "right") < box.width - 2 || shared(box, frame, "top", "bottom") < box.height - 2)
        faults.push(`${name} is cut off`);
    if (name.length > 1) for (const [other, next] of labels.slice(0, at))
        if (shared(box, next, "left", "right") > 3 && shared(box, next, "top", "bottom") > 3)
            faults.push(`${name} covers ${other}`);
});
return labels.length ? faults : ["no text"];
"""


@pytest.fixture(scope="module")
def browser():
    binary, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("chromium and chromedriver are not both on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def demo_run(demo):
    return demo / "results"


@pytest.fixture
def breast_tcga(data, tmp_path):
    tables = {view: data / f"breast_tcga/train_{view}.csv" for view in ("mrna", "mirna", "protein")}
    study = cd.ingest(tmp_path / "study.zarr", data / "breast_tcga/train_subtype.csv", tables=tables, progress=False)
    cd.run(study, tmp_path / "run", outcome="subtype", positive="Basal", gamma=0.25, lam=[0.07, 0.2], **QUICK)
    return tmp_path / "run"


@pytest.fixture
def mouse_hs1940(data, tmp_path):
    mice = data / "mouse_hs1940"
    genotypes = {"snps": mice / "mouse_hs1940.bed"}
    study = cd.ingest(tmp_path / "study.zarr", mice / "bglr_pheno.csv", genotypes=genotypes, progress=False)
    cd.run(study, tmp_path / "run", outcome="CoatColour", positive="albino", lam=0.1, **QUICK)
    return tmp_path / "run"


@pytest.fixture
def noise(tmp_path):
    study = cd.simulate(120, 1000, 1000, signal=0, loading=0, seed=3).study()
    cd.run(study, tmp_path / "run", outcome="score", covariates=["age", "site"], gamma=0.5, lam=[0.17, 0.2], **QUICK)
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("run", "headline", "finding"),
    [
        (
            "demo_run",
            "score is predicted beyond the covariates, and the views agree",
            "in snps) are associated with score",
        ),
        ("breast_tcga", "subtype is predicted, and the views agree", "45 with subtype Basal"),
        ("mouse_hs1940", "CoatColour is predicted", "chromosome 7 at 8"),
        ("noise", "This run found nothing:", "no locus is associated"),
    ],
)
def test_a_report_reads_well_in_a_browser(run, headline, finding, browser, request, tmp_path):
    folder = request.getfixturevalue(run)
    alone = shutil.copyfile(folder / "report.html", tmp_path / "sent.html")
    assert alone.stat().st_size < 5e6
    for width in (500, 1280):
        browser.set_window_size(width, 900)
        browser.get(alone.as_uri())
        assert browser.execute_script(LOOK) == []
    assert browser.get_log("browser") == []
    first = browser.find_element("class name", "headline")
    assert headline in first.text and first.rect["y"] < 300
    assert finding in browser.find_element("id", "answer").text
    figures = sorted(folder.glob("figures/*.svg"))
    assert len(browser.find_elements("tag name", "img")) == len(figures) > 0
    for figure in figures:
        browser.get(figure.as_uri())
        assert browser.execute_script(LOOK_AT_FIGURE) == [], figure.name
