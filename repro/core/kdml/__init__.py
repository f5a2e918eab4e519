"""The problem of KDML: its objective, its starts, and the one way to solve it."""
