"""The ordinary roles that cases take on.

Every cluster has these, so none has to be made, and the twin's names are the same.
They have no rights here but those of PUBLIC.
"""

ROLES = ("pg_signal_backend", "pg_read_all_settings")
