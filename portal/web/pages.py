"""Pages of a list that may have 100,000 rows."""

from typing import Any, TypeVar, cast

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from rest_framework.pagination import PageNumberPagination

FEW_ROWS = 500

Rows = TypeVar("Rows", bound=QuerySet[Any])


def found_once(rows: Rows) -> Rows:
    """If a search finds few rows, those by their keys. Its count and its page would each read the table."""
    keys = list(rows.order_by().values_list("pk", flat=True)[: FEW_ROWS + 1])
    return rows if len(keys) > FEW_ROWS else cast(Rows, rows.model.objects.filter(pk__in=keys))


class LongPaginator(Paginator):
    """A database walks every row that it skips, so a page is reached from the nearer end."""

    object_list: QuerySet[Any]

    def page(self, number: int | str) -> Page:
        number = self.validate_number(number)
        start = (number - 1) * self.per_page
        stop = min(start + self.per_page, self.count)
        if start <= self.count - stop:
            rows = list(self.object_list[start:stop])
        else:
            rows = list(self.object_list.reverse()[self.count - stop : self.count - start])[::-1]
        return Page(rows, number, self)


class LongPagination(PageNumberPagination):
    django_paginator_class = LongPaginator
