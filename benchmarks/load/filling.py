"""A portal after 90 busy days: rows like those of a real upload, written straight into the database."""

import random
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from django.db import connection, connections, models, transaction
from django.utils import timezone

from benchmarks.load.portal import TASK, Portal
from explain.methods import Method
from federation.models.opinion import Opinion, Status
from portal.accounts.models import Role, User
from portal.audit.models import Action, Entry
from portal.cases.models import Case, Image, Origin, Overlay, Region, Stage, Urgency, this_week
from portal.hospitals.models import Node
from portal.runs.models import Assignment, Phase, Run

WEEKS, RUNS, ROUNDS, PEOPLE_A_HOSPITAL = 12, 20, 5, 5
_NOTES = (
    "",
    "",
    "",
    "Left lower lobe, compare with the earlier film.",
    "Poor inspiration. Repeat in six weeks.",
)
_FIGURES = {"loss": 0.31, "accuracy": 0.9, "auc": 0.95}


@transaction.atomic
def fill(portal: Portal, cases: int) -> None:
    """The first hospital gets `cases`, which is the worst for a worklist. Each other gets one a week."""
    rng, now, first = random.Random(0), timezone.now(), portal.hospitals[0].id
    places = [(first, WEEKS * (cases - 1 - number) / cases) for number in range(cases)]
    places += [(hospital.id, week) for hospital in portal.hospitals[1:] for week in range(WEEKS)]
    ids = [UUID(int=rng.getrandbits(128), version=4) for _ in places]
    times = [now - timedelta(weeks=age) for _, age in places]
    stored_ids, stored_times = _stored(Case, "id", ids), _stored(Case, "created", times)
    opinions = [
        _opinion(*each)
        for each in ((Status.OPINION, "pneumonia"), (Status.OPINION, "normal"), (Status.UNCERTAIN, None))
    ]
    kinds, rows = [rng.randrange(len(opinions)) for _ in places], range(len(places))
    fields = _stored(Case, "opinion_fields", [each.model_dump(mode="json") for each in opinions])
    mondays = _stored(Case, "week", [this_week() - timedelta(weeks=week) for week in range(WEEKS + 1)])
    _insert(
        Case(task_id=TASK, version=portal.version, is_synthetic=True, created=now),
        id=stored_ids,
        hospital_id=[hospital for hospital, _ in places],
        created=stored_times,
        week=[mondays[int(age)] for _, age in places],
        reference=[f"Ward {row % 40}, visit {row:06}" for row in rows],
        note=[rng.choice(_NOTES) for _ in rows],
        agrees=[rng.choice((None, True, True, False)) for _ in rows],
        opinion_fields=[fields[kind] for kind in kinds],
        status=[opinions[kind].status.value for kind in kinds],
        label=[opinions[kind].label or "" for kind in kinds],
        urgency=[(Urgency.ABNORMAL, Urgency.NO_SIGN, Urgency.UNSETTLED)[kind].value for kind in kinds],
        score=[rng.random() for _ in rows],
    )
    _insert(Image(arrival=0, width=512, height=512, pixel_digest="0" * 64), id=stored_ids, case_id=stored_ids)
    regions = [10**6 + row for row in rows]
    region = Region(origin=Origin.WHOLE, x=0, y=0, width=512, height=512, score=0.5, seconds=0.1)
    _insert(region, id=regions, image_id=stored_ids, opinion_fields=[fields[kind] for kind in kinds])
    for number, method in enumerate((Method.GRADCAM, Method.SALIENCY), 1):
        overlay = Overlay(
            method=method.value, label="pneumonia", stage=Stage.DONE, is_awaited=False, heatmap=bytes(200)
        )
        _insert(overlay, id=[number * 10**7 + row for row in rows], region_id=regions)
    last, actions = (
        Entry.objects.latest("number").number if Entry.objects.exists() else 0,
        (Action.UPLOADED, Action.VIEWED),
    )
    _insert(
        Entry(address="127.0.0.1", digest="0" * 64, time=now),
        number=range(last + 1, last + 1 + len(ids) * len(actions)),
        time=[time for time in stored_times for _ in actions],
        actor=[f"clinician-{row % 500}" for row in rows for _ in actions],
        action=[action.value for _ in rows for action in actions],
        subject=[f"case {case}" for case in ids for _ in actions],
    )
    _fill_people(portal)
    _fill_runs(portal)
    if connection.vendor == "postgresql":
        # What autovacuum would have done in those days.
        transaction.on_commit(lambda: connection.cursor().execute("VACUUM ANALYZE"))


def _opinion(status: Status, label: str | None) -> Opinion:
    probabilities, sentence = (
        {"normal": 0.123456789012, "pneumonia": 0.876543210988},
        "A sentence about as long as a verdict or a reason is.",
    )
    return Opinion(
        status=status,
        label=label,
        statement=sentence,
        probabilities=probabilities,
        labels_in_play=list(probabilities),
        abnormal_probability=0.876543210988,
    )


def _stored(model: type[models.Model], name: str, values: Sequence[object]) -> list[Any]:
    field, database = model._meta.get_field(name), connections["default"]
    assert isinstance(field, models.Field)
    return [field.get_db_prep_save(value, database) for value in values]


def _insert(like: models.Model, **columns: Sequence[Any]) -> None:
    """`bulk_create` would take a minute. The columns that are not given are as in `like`."""
    fields, count = like._meta.concrete_fields, len(next(iter(columns.values())))
    values = [
        columns.get(field.attname) or _stored(type(like), field.name, [getattr(like, field.attname)]) * count
        for field in fields
    ]
    names = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    table = f"{like._meta.db_table} ({names})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in zip(*values, strict=True):
                    copy.write_row(row)
        else:
            cursor.execute("PRAGMA cache_size = -500000")
            cursor.executemany(
                f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(fields))})",
                list(zip(*values, strict=True)),
            )


def _fill_people(portal: Portal) -> None:
    User.objects.bulk_create(
        User(username=f"clinician-{hospital.id}-{number}", role=Role.CLINICIAN, hospital=hospital)
        for hospital in portal.hospitals
        for number in range(PEOPLE_A_HOSPITAL)
    )
    nodes = (Node(hospital=each, credential=str(each.id), public_keys={}) for each in portal.hospitals)
    Node.objects.bulk_create(nodes, ignore_conflicts=True)
    Node.objects.update(tasks=[TASK], counts={TASK: [120, 80]})


def _fill_runs(portal: Portal) -> None:
    """Finished runs of all the hospitals, each of which has its own figures for every round."""
    plan = portal.version.card.plan.model_dump(mode="json") | {"strategy": "fedavg"}
    members, now = [hospital.id for hospital in portal.hospitals], timezone.now()
    for _ in range(RUNS):
        run = Run.objects.create(
            task_id=TASK,
            plan_fields=plan,
            quorum=3,
            deadline_seconds=60,
            status=Run.Status.FINISHED,
            ended=now,
            model_version=portal.version,
        )
        run.hospitals.set(members)
        phases = Phase.objects.bulk_create(
            Phase(
                run=run,
                number=number,
                round=number // 2 + 1,
                least_answers=3,
                deadline=now,
                closed=now,
                figures=_FIGURES if number % 2 else None,
            )
            for number in range(2 * ROUNDS)
        )
        for phase in phases:
            like = Assignment(phase=phase, state=Assignment.State.RECEIVED, figures=phase.figures)
            _insert(like, id=_stored(Assignment, "id", [uuid4() for _ in members]), hospital_id=members)
