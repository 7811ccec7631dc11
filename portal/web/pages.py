"""Pages of a list that may have 100,000 rows."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from rest_framework.pagination import PageNumberPagination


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
