"""The commands that fit a model to a file, and use it."""
