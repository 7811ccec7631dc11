"""What a request passes before the guard, outermost first."""

from asgiref.typing import ASGI3Application

from portal.monitoring.metrics import Metrics
from portal.monitoring.probes import Probes
from portal.monitoring.requests import Observed
from portal.web.proxy import BehindProxy


def front(application: ASGI3Application) -> ASGI3Application:
    return Probes(Observed(BehindProxy(Metrics(application))))
