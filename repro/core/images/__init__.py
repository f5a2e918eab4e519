"""Image files, and their dense descriptors."""
