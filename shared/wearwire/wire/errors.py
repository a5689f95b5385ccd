"""Errors that say whose fault it is."""


class WearwireError(Exception):
    """A fault with a cause that the user can act on. The command line prints it and exits 2."""


class DataError(WearwireError, ValueError):
    """A file, a reading or an option cannot be used as given."""


class ModelMismatch(DataError):
    """A model needs columns that the data lacks, or holds as another kind."""


class BadFrame(WearwireError, ValueError):
    """A message cannot be decoded. The worker quarantines it and goes on."""
