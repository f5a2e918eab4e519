"""The default fit: a module for each stage, and one that chains them."""
