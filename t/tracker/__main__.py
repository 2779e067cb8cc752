"""Runs one step of the application, and prints what it finds.

Usage: python3 -m tracker DATABASE STEP

STEP is "migrate", or a function of steps.py.  PGHOST and PGPORT name the server.
"""

import importlib
import sys

import django
from django.conf import settings
from django.core.management import call_command


def main(database, step):
    settings.configure(
        DATABASES={
            "default": {"ENGINE": "django.db.backends.postgresql", "NAME": database}
        },
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        INSTALLED_APPS=["tracker"],
        TIME_ZONE="Europe/Paris",
        USE_TZ=True,
    )
    django.setup()
    if step == "migrate":
        call_command("migrate", run_syncdb=True, verbosity=0)
        return
    # Models cannot be imported before Django is set up.
    for finding in getattr(importlib.import_module("tracker.steps"), step)():
        print(finding)


if __name__ == "__main__":
    main(*sys.argv[1:])
