"""The tables of an issue tracker."""

from django.db import models


class Project(models.Model):
    name = models.CharField(max_length=50, unique=True)


class Ticket(models.Model):
    project = models.ForeignKey(Project, models.CASCADE)
    title = models.CharField(max_length=100)
    priority = models.IntegerField(default=0)
    opened_at = models.DateTimeField(db_index=True)
    details = models.JSONField(default=dict)


class Vote(models.Model):
    ticket = models.ForeignKey(Ticket, models.CASCADE)
    voter = models.CharField(max_length=20)
    weight = models.IntegerField(default=1)

    class Meta:
        unique_together = [("ticket", "voter")]


class Bookmark(models.Model):
    ticket = models.ForeignKey(Ticket, models.CASCADE)


class Job(models.Model):
    run_at = models.DateTimeField(db_index=True)
    runs = models.IntegerField(default=0)
