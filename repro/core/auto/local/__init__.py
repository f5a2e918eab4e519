"""Local fits: exact regressions in the cells of a partition, for many rows."""
