import uuid

from django.db import models


class FilesMark(models.Model):
    """Ties the database to the one store that holds its files. A lone portal on its own disk has none."""

    token = models.UUIDField(default=uuid.uuid4)
    is_in_store = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.token.hex
