"""What is particular to KDML: its starts, its one way to fit, and its search."""
