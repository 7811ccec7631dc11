"""Searching and paging a list that may have 100,000 rows."""

from functools import reduce
from operator import or_
from typing import Any, TypeVar, cast

from django.core.paginator import Page, Paginator
from django.db import connection
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Collate
from django.db.models.lookups import IContains
from rest_framework.pagination import PageNumberPagination

FEW_ROWS = 500

Rows = TypeVar("Rows", bound=QuerySet[Any])


def containing(word: str, *fields: str) -> Q:
    """In any of the fields, whatever the case."""
    # PostgreSQL folds case much faster by ASCII's rules than by a locale's.
    is_plain = word.isascii() and connection.vendor == "postgresql"
    texts = (Collate(field, "C") if is_plain else F(field) for field in fields)
    return reduce(or_, (Q(IContains(text, word)) for text in texts))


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
