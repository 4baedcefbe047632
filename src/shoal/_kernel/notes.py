"""Prints and warns on the host what a launch's samples have."""

import itertools
import logging
import sys
from collections.abc import Sequence

import numpy as np

from shoal._errors import error_from, warn_at_caller
from shoal._ir import notes
from shoal._ir.program import Site


def tell(name: str, sites: Sequence[Site], written: bytes) -> Exception | None:
    """Gives the first warning that a filter has made an error."""
    words, errors = np.frombuffer(written, np.int64), []
    for log, site in {log: sites[at] for at, log in notes.logs_of(sites).items()}.items():
        if count := int(words[log.number]):
            pages = sorted(notes.pages_in(words, log, sites))
            if notes.is_print(site):
                _print(name, pages, count)
            else:
                errors.append(error_from(_warn, name, site, pages, count))
    return next(filter(None, errors), None)


def _more(count: int, shown: int) -> str:
    is_exact = count <= notes.MOST_COUNTED
    return (
        f"{count - shown:,} more" if is_exact else f"at least {notes.MOST_COUNTED - shown:,} more"
    )


def _print(name: str, pages: list[notes.Page], count: int) -> None:
    for page in pages:
        for destination, group in itertools.groupby(page.notes, lambda note: note[0].exception):
            file = sys.stderr if destination.endswith("stderr") else sys.stdout
            for line in "".join(text for _, text in group).splitlines():
                print(f"[sample {page.sample}] {line}", file=file)
        if page.is_cut:
            print(f"[sample {page.sample}] ...")
    if count > len(pages):
        print(f"[{_more(count, len(pages))} samples of {name} have printed]")


def _warn(name: str, site: Site, pages: list[notes.Page], count: int) -> None:
    text = pages[0].notes[0][1] if pages else notes.text_of(site.message, None)
    who = f"Sample {pages[0].sample}" if pages else "A sample"
    others = f", as did {_more(count, 1)}" * (count > 1)
    if site.exception.startswith("log:"):
        _, level, logger = site.exception.split(":", 2)
        logging.getLogger(logger).log(int(level), "%s (%s of %s%s)", text, who, name, others)
    else:
        warn_at_caller(f"{text}\n{who} of {name} warned{others}:\n{site.where}", _category(site))


def _category(site: Site) -> type[Warning]:
    """The newest class of that name. A cluster's worker may have none."""
    found: type[Warning] = UserWarning
    pending = [Warning]
    for cls in pending:
        pending += cls.__subclasses__()
        if site.exception == f"warn:{cls.__module__}:{cls.__qualname__}":
            found = cls
    return found
