"""Clients, fan-out and what runs on workers. Nothing else imports `distributed`."""

from coreg_dask.cluster.tls import forget_errors_of_closed_streams

forget_errors_of_closed_streams()
