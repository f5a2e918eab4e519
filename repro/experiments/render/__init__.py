"""Writing tables and figures."""
