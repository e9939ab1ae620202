"""The failures that users can mend. The commands print them as one line, with no traceback."""


class LowdiffError(Exception):
    """A failure whose message names its cause."""


class InputError(LowdiffError, ValueError):
    """A setting, a file or an array cannot be used."""


class DivergedError(LowdiffError, ArithmeticError):
    """Training or sampling left the finite numbers."""


class FitError(LowdiffError, RuntimeError):
    """A finished model failed its check on validation rows."""


def require(condition: object, message: str) -> None:
    """Raise `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)
