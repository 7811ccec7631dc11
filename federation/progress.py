"""Progress of long work, as a callback and as a bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

#: Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def no_progress(activity: str, done: int, total: int) -> None:
    pass


@contextmanager
def progress_bar() -> Iterator[Progress]:
    with tqdm(
        leave=False, bar_format="{desc} {percentage:3.0f}% |{bar}| {remaining} left", mininterval=0.5
    ) as bar:

        def show(activity: str, done: int, total: int) -> None:
            if (activity, total) != (bar.desc, bar.total):
                bar.set_description_str(activity, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        yield show
