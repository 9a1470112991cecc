"""Print the tables of docs/benchmarks.md: python -m benchmarks.speed [SECTION ...], on a quiet Linux machine."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import against_peers, against_release, ingest, loci, profiles, scaling, spread, steps
from benchmarks.harness import Lab

SECTIONS = {
    **{
        each.__name__: each
        for each in (against_peers.mtcoreg, against_peers.lasso, against_peers.coreg, against_peers.sparse_cca)
    },
    "release": against_release.measure,
    **{each.__name__: each for each in (loci.voxels, loci.mice, loci.traits, loci.biobank)},
    "ingest": lambda lab: ingest.measure(),
    **{
        each.__name__: each
        for each in (scaling.settings, scaling.workers, scaling.sizes, scaling.memory, scaling.small_jobs)
    },
    "spread": spread.spread,
    "threads": spread.threads,
    "profiles": profiles.measure,
    "whole_runs": profiles.whole_runs,
    "steps": steps.measure,
}
COLUMNS = {"profiles": profiles.COLUMNS, "whole_runs": profiles.RUN_COLUMNS, "steps": steps.COLUMNS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--older", metavar="PYTHON", help="the Python of an environment with adelie and celer")
    parser.add_argument("--cca-zoo", metavar="PYTHON", help="the Python of an environment with cca-zoo")
    parser.add_argument("--release", metavar="PYTHON", help="the Python of an environment with release 0.1.0")
    parser.add_argument("--studies", metavar="DIR", type=Path, help="keep the simulated studies here (11 GB)")
    arguments, heading = parser.parse_args(), None
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.studies or Path(scratch)).resolve()
        lab = Lab(folder, arguments.older, arguments.release, arguments.cca_zoo)
        for section in arguments.sections or SECTIONS:
            if heading != (columns := COLUMNS.get(section, ("Work", "Measured", "Target"))):
                print(f"\n| {' | '.join(heading := columns)} |\n|{'---|' * len(columns)}")
            for row in SECTIONS[section](lab):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
