"""A module or a folder for each table and figure."""
