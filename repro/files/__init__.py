"""Users' own files: reading them, turning their columns into features, and writing results."""
