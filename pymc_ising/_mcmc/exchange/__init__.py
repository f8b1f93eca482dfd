"""The exchange algorithm, for a few parameters."""
