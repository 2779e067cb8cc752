"""What the application does.  Each step builds on the last, and yields its findings."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

from django.core.paginator import Paginator
from django.db import IntegrityError, connection, transaction
from django.db.models import Avg, Count, Exists, F, OuterRef, Subquery, Sum
from django.db.models.functions import TruncMonth

from tracker.models import Bookmark, Job, Project, Ticket, Vote

START = datetime(2025, 1, 1, tzinfo=timezone.utc)


def create():
    projects = [Project.objects.create(name=f"project {n}") for n in range(5)]
    yield Ticket.objects.create(project=projects[0], title="O'Neil", opened_at=START).pk

    tickets = Ticket.objects.bulk_create(
        Ticket(
            project=projects[n % 5],
            title=f"ticket {n}",
            priority=n % 7,
            opened_at=START + timedelta(hours=n),
            details={"kind": "bug" if n % 3 else "idea"},
        )
        for n in range(3000)
    )
    yield [(ticket.pk, ticket.title) for ticket in tickets[::500]]

    Vote.objects.bulk_create(
        Vote(ticket=ticket, voter=f"voter {n}", weight=n + 1)
        for ticket in tickets
        for n in range(ticket.pk % 4)
    )
    Bookmark.objects.bulk_create(Bookmark(ticket=ticket) for ticket in tickets[::150])
    yield Ticket.objects.count(), Vote.objects.count()


def save():
    ticket = Ticket.objects.get(pk=7)
    ticket.title = "renamed"
    ticket.priority = F("priority") + 10
    ticket.save()
    ticket.refresh_from_db()
    yield ticket.title, ticket.priority

    tickets = list(Ticket.objects.filter(pk__lte=40).order_by("pk"))
    for ticket in tickets:
        ticket.details["seen"] = ticket.pk
    Ticket.objects.bulk_update(tickets, ["details"])
    yield Ticket.objects.filter(details__seen__gt=30).count()

    # The votes are sharded by ticket, so some of these change shards.
    for vote in Vote.objects.filter(ticket_id=11).order_by("pk"):
        vote.ticket_id = 12 + 4 * vote.weight
        vote.save()
    yield list(Vote.objects.filter(ticket_id__lte=24).order_by("pk").values_list())

    with transaction.atomic():
        Vote.objects.create(ticket_id=4, voter="kept")
        try:
            with transaction.atomic():
                Vote.objects.create(ticket_id=8, voter="undone")
                Vote.objects.create(ticket_id=4, voter="kept")
        except IntegrityError as error:
            yield type(error.__cause__).__name__
    yield list(Vote.objects.filter(ticket_id__in=[4, 8]).values_list("voter"))
    yield Ticket.objects.filter(title__endswith="99").delete()


def upsert():
    for weight in 5, 6:
        vote, is_new = Vote.objects.update_or_create(
            ticket_id=32, voter="ann", defaults={"weight": weight}
        )
        yield vote.pk, vote.weight, is_new

    Vote.objects.bulk_create(
        [Vote(ticket_id=n, voter="voter 0") for n in range(30, 60)],
        ignore_conflicts=True,
    )
    yield Vote.objects.count()

    # Django writes this clause itself only from 4.1 on.
    votes = Vote.objects.raw(
        "INSERT INTO tracker_vote AS v (ticket_id, voter, weight)"
        " VALUES (32, %(voter)s, 2), (33, %(voter)s, 3), (34, %(voter)s, 4)"
        " ON CONFLICT (ticket_id, voter)"
        " DO UPDATE SET weight = v.weight + excluded.weight RETURNING *",
        {"voter": "ann"},
    )
    yield [(vote.pk, vote.ticket_id, vote.weight) for vote in votes]


def annotate():
    popular = Ticket.objects.annotate(votes=Count("vote"), score=Sum("vote__weight"))
    yield [
        (ticket.title, ticket.votes, ticket.score)
        for ticket in popular.filter(votes__gt=0).order_by("-score", "pk")[:5]
    ]
    yield list(
        Project.objects.annotate(Count("ticket"), Avg("ticket__priority"))
        .order_by("name")
        .values_list()
    )
    yield list(
        Ticket.objects.filter(details__kind="bug")
        .values_list(TruncMonth("opened_at"))
        .annotate(Count("pk"))
        .order_by(TruncMonth("opened_at"))
    )

    votes = Vote.objects.filter(ticket=OuterRef("ticket"))
    yield list(
        Bookmark.objects.annotate(
            has_votes=Exists(votes),
            best=Subquery(votes.order_by("-weight", "pk").values("voter")[:1]),
        )
        .order_by("pk")
        .values_list("ticket__title", "has_votes", "best")
    )


def _free_jobs():
    jobs = Job.objects.select_for_update(skip_locked=True)
    return jobs.filter(runs=0).order_by("run_at")


def _work():
    """Runs jobs until none is free, and returns their number."""
    done = 0
    while True:
        with transaction.atomic():
            job = _free_jobs().first()
            if job is None:
                break
            job.runs = F("runs") + 1
            job.save()
        done += 1
    connection.close()
    return done


def queue():
    Job.objects.bulk_create(Job(run_at=START - timedelta(days=n)) for n in range(60))

    # Three workers run all the jobs but the five that this transaction holds.
    with transaction.atomic(), ThreadPoolExecutor(3) as pool:
        yield [job.pk for job in _free_jobs()[:5]]
        workers = [pool.submit(_work) for _ in range(3)]
        yield sum(worker.result() for worker in workers)
        yield list(Job.objects.exclude(runs=1).order_by("pk").values_list("pk", "runs"))


def paginate():
    tickets = Ticket.objects.filter(priority__gte=2).order_by("-opened_at", "pk")
    pages = Paginator(
        tickets.select_related("project").prefetch_related("vote_set"), 10
    )
    yield pages.count, pages.num_pages
    for number in 1, 3, pages.num_pages:
        yield [
            (ticket.title, ticket.project.name, len(ticket.vote_set.all()))
            for ticket in pages.page(number)
        ]
