"""One pipeline class, and all that a fitted model does."""
