"""A live test: its samples, storage, alerts and HTTP service."""
