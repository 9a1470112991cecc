from tests.service.conftest import expected, finished, processes, simulation, study

__all__ = ["expected", "finished", "processes", "simulation", "study"]
