"""The errors that Slidescribe raises on purpose."""


class SlidescribeError(Exception):
    """The call or its input is wrong. The message is one line that names the cause and the cure."""


class CaseError(SlidescribeError):
    """One slide or feature file cannot be used. A batch lists it as failed and goes on."""
