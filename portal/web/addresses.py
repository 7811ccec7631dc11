from django.conf import settings
from django.http import HttpRequest


def portal_address(request: HttpRequest) -> str:
    """The address to hand to someone else."""
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"
