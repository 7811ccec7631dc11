"""Every list of a full portal, as a page and through REST."""

import math
from statistics import median

import httpx

from benchmarks.load.portal import Portal, logged_in
from benchmarks.sets import print_header, print_row
from portal.accounts.models import User
from portal.audit.models import Entry
from portal.cases.models import Case
from portal.runs.models import Run

LIMIT_SECONDS = 0.2
TRIES = 3
#: Pages show their last for any number beyond it.
LAST = 10**6


def measure(portal: Portal) -> list[str]:
    hospital, faults = portal.hospitals[0], []
    clinician, admin = logged_in(User.objects.filter(hospital=hospital)[0]), logged_in(portal.admin)
    cases = Case.objects.filter(hospital=hospital)
    case, run, count = cases[0], Run.objects.all()[0].id, cases.count()
    searches = [f"search={words}" for words in ("pneumonia", "lobe+left", "000123", "nowhere", case)]

    def views(rows: int, size: int, last: object, *queries: str) -> list[str]:
        pages = ["", f"page={math.ceil(rows / size / 2)}", f"page={last}"]
        return [*pages, *queries, *(f"{query}&page={last}" for query in queries[:3])]

    groups = [
        (clinician, "/cases/", views(count, 25, LAST, "order=newest", *searches)),
        (clinician, "/api/v1/cases/", views(count, 50, "last", "order=newest", *searches)),
        (clinician, f"/api/v1/cases/{case.id}/", [""]),
        (admin, "/agreement/", ["", f"page={LAST}"]),
        (admin, "/api/v1/agreement/", ["", "page=last"]),
        (
            admin,
            "/audit/",
            views(
                Entry.objects.count(),
                50,
                LAST,
                "action=viewed",
                "search=clinician-42",
                f"search={case}",
                "search=nowhere",
            ),
        ),
        (admin, "/people/", ["", f"page={LAST}"]),
        (admin, "/api/v1/hospitals/", ["", "page=last"]),
        (admin, "/api/v1/runs/", ["", "page=last"]),
        *(
            (admin, path, [""])
            for path in (
                "/dashboard/",
                f"/runs/{run}/",
                "/hospitals/",
                f"/hospitals/{hospital.id}/",
                "/tasks/",
                "/api/v1/tasks/",
                "/api/v1/models/",
            )
        ),
    ]
    print(
        f"{Case.objects.count():,} cases, {count:,} of them in one worklist, "
        f"and {Entry.objects.count():,} audit entries.\n"
    )
    print_header("list", "views", "first", "slowest", "which is")
    with httpx.Client(base_url=portal.url(0), timeout=60, trust_env=False) as http:
        for headers, path, queries in groups:
            seconds = {query: _seconds(http, f"{path}?{query}", headers) for query in queries}
            slowest = max(seconds, key=seconds.__getitem__)
            times = (f"{1000 * seconds[query]:.0f} ms" for query in ("", slowest))
            print_row(
                f"`{path}`".replace(str(case.id), "ID"),
                len(queries),
                *times,
                f"`{slowest}`" if slowest else "the first",
            )
            faults += [
                f"{path}?{query} took {1000 * took:.0f} ms."
                for query, took in seconds.items()
                if took > LIMIT_SECONDS
            ]
    return faults


def _seconds(http: httpx.Client, address: str, headers: dict[str, str]) -> float:
    return median(
        http.get(address, headers=headers).raise_for_status().elapsed.total_seconds() for _ in range(TRIES)
    )
