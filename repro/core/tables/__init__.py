"""A table of raw cells, and its columns as features."""
