"""Errors that the user can fix. Commands print their message without a traceback."""


class SacupError(Exception):
    """Base class. The message names the cause and the fix."""


class ConfigError(SacupError):
    """A setting is invalid, or is incompatible with the data."""


class DatasetError(SacupError):
    """Frames or labels are invalid or unreadable."""


class StorageError(SacupError):
    """A file cannot be written, or a stored file cannot be loaded."""


class TrainingError(SacupError):
    """Training failed and was aborted."""
