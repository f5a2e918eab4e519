"""KCR's hinges: their sums, their quadratic form, and a descent on them."""
