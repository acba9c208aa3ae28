"""Memory that travels: backups, migration and import."""

from .daily import backup_if_due

__all__ = ["backup_if_due"]
