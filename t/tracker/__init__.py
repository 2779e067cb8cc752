"""A small Django application, for t/django.pl.  It knows nothing of shards."""
