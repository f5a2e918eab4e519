"""Pages on a user's rows or model. Each is one HTML file, which runs no script."""
