"""Table 2 on a user's own rows."""
