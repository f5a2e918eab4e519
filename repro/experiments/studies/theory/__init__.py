"""The 2017 paper's lemma and bounds, checked numerically."""
