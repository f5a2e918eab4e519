"""Getting the paper's datasets from their sources, or from a copy, into the data folder."""
