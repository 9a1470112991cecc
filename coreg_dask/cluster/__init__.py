"""Clients, fan-out and what runs on workers. Nothing else imports `distributed`."""
