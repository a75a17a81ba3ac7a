"""The leakage flags. Each is a detector with columns and no verdict."""
