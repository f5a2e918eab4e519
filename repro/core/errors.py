"""The error that every reader of files raises."""


class DataError(ValueError):
    """A file is missing or unusable. The message is one line: which file, and what to do."""
