"""One class for each way to fail. The messages are the command's."""


class Error(Exception):
    """The base of every error that autotune raises."""


class WorkFailedError(Error, RuntimeError):
    """No candidate was correct, or a kernel met a bad index or an integer division by zero."""


class NotFoundError(WorkFailedError, LookupError):
    """The store has no kernel for the op that this machine can run."""


class BadInputError(Error, ValueError, TypeError):
    """An op, an option or a call's argument is wrong."""


class UnavailableError(Error, RuntimeError):
    """The machine lacks something, such as a writable store."""


class InternalError(Error, RuntimeError):
    """A bug in autotune."""
