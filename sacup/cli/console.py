"""Console output: the log handler, and error messages without tracebacks."""

import errno
import logging
import sys
import traceback
from contextlib import suppress

from hydra.errors import HydraException, InstantiationException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from sacup.cli.validation import describe_unknown_key
from sacup.errors import SacupError


class ConsoleHandler(logging.Handler):
    """Writes errors to stderr and other records to stdout, following any redirection of either."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno >= logging.ERROR else sys.stdout
        with suppress(OSError):  # a closed pipe, as after `| head`, must not abort a run
            print(self.format(record), file=stream, flush=True)


def start_logging() -> None:
    """Print the log of sacup and of Hydra's plugins. Hydra's own log handlers are off by default."""
    for logger in map(logging.getLogger, ("sacup", "hydra_plugins")):
        logger.setLevel(logging.INFO)
        if not any(isinstance(handler, ConsoleHandler) for handler in logger.handlers):
            logger.addHandler(ConsoleHandler())


def format_error(error: BaseException) -> str:
    """Return a message for an error that the user can fix, and a traceback for any other."""
    message = str(error).split("\nConfig search path")[0].strip()
    stack = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, InstantiationException) and isinstance(error.__cause__, SacupError):
        return str(error.__cause__)
    if message.startswith("Could not override") and isinstance(error.__cause__, OmegaConfBaseException):
        # Hydra suggests `+key=value`, which is an error here. Only its stack frame has the valid keys.
        return describe_unknown_key(stack[-1].f_locals.get("cfg"), str(error.__cause__.full_key)) or message
    if isinstance(error, OmegaConfBaseException):
        return f"{error.full_key}: {message.splitlines()[0]}"
    if isinstance(error, HydraException) and isinstance(error.__cause__, OmegaConfBaseException):
        return f"{message}\n{format_error(error.__cause__)}".strip()
    if isinstance(error, SacupError | HydraException | YAMLError):
        return message
    if isinstance(error, OSError) and error.strerror:
        location = f": {error.filename}" if error.filename else ""
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        hint = " Free disk space, or change output_dir or cache_dir." if is_disk_full else ""
        return f"{error.strerror}{location}.{hint}"
    if stack and stack[-1].f_globals.get("__name__", "").startswith("hydra."):
        return message  # Hydra reports conflicting flags as a plain ValueError
    return "".join(traceback.format_exception(error)).rstrip()
