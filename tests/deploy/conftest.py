from tests.service.conftest import processes, simulation, study, with_loci

__all__ = ["processes", "simulation", "study", "with_loci"]
