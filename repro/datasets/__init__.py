"""Built-in datasets, downloads, and image and clinical features."""
