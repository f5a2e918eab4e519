"""Table 5: what each representation and solver costs in time."""
