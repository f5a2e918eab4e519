"""The 2008 classification experiment."""
