"""The one exception of the bindings."""

from collections.abc import Iterator
from contextlib import contextmanager

from kuntur.errors import KunturError


class HTCondorException(KunturError):  # noqa: N818
    """The pool refused a request, or could not be reached."""


@contextmanager
def raising_as_htcondor() -> Iterator[None]:
    try:
        yield
    except HTCondorException:
        raise
    except KunturError as error:
        raise HTCondorException(error.problem, fix=error.fix, place=error.place) from None
