"""/page/pair: how far the real pair is. Only the owner may start or cancel it, or read a message with paths in it."""

import dataclasses
import ipaddress
import os

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from demo.pair.job import PairJob, State, Status

# With the default encoders and data, as in docs/training.md.
COST = "downloads up to 3 GB, borrows 5.3 GB more of disk, and takes about 2½ hours on two cores"
_OF_A_PROXY = "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"


def pair_route(job: PairJob) -> Route:
    def answer(request: Request) -> Response:
        actions = {"start": job.start, "improve": job.improve, "cancel": job.cancel}
        action = actions.get(request.path_params["action"])
        job.look()
        if not is_owner(request):
            state: State = "ready" if job.status.state == "ready" else "absent"
            status = Status(state, offered=job.status.offered, learning=job.status.learning)
            return JSONResponse(dataclasses.asdict(status), 403 if action else 200)
        if action:
            action()
        return JSONResponse(dataclasses.asdict(job.status) | {"cost": COST})

    return Route("/pair/{action}", answer, methods=["POST"])


def is_owner(request: Request) -> bool:
    """The app's own page, in a browser on the server's computer, with no proxy or tunnel between them."""
    return (
        "SPACE_ID" not in os.environ
        and _is_loopback(request.client.host if request.client else "")
        and not any(header in request.headers for header in _OF_A_PROXY)
        # Another site can point a name of its own at this computer, and its page then has that origin.
        and _is_loopback(request.url.hostname or "")
        and request.headers.get("origin") == f"{request.url.scheme}://{request.url.netloc}"
    )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
