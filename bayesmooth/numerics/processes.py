"""Share many small jobs among the cores."""

import time
from collections.abc import Callable, Sequence

lazy from joblib import Parallel, delayed

from bayesmooth.numerics.progress import advance, working
from bayesmooth.numerics.threads import cores

TRIAL = 0.5  # seconds of work from which the rest is judged
WORTH_STARTING = 6.0  # seconds: workers take a while to start


def across_cores[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """Map in order, with a progress bar. Long jobs move to worker processes."""
    results: list[Result] = []
    with working(description, len(items)):
        start = 0.0
        for done, item in enumerate(items):
            spent = time.perf_counter() - start
            if (
                done > 1
                and spent > TRIAL
                and spent / (done - 1) * (len(items) - done) > WORTH_STARTING
                and cores() > 1
            ):
                for result in Parallel(cores(), return_as="generator")(
                    map(delayed(work), items[done:])
                ):
                    results.append(result)
                    advance()
                break
            with working(description):
                results.append(work(item))
            start = start or time.perf_counter()  # the first call also loads compiled code
            advance()
    return results
