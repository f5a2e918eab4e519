"""The papers' claims, a verdict on each, and the page that gathers them."""
