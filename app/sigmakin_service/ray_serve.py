"""The service as a Ray Serve application. Each replica reads its settings from SIGMAKIN_* variables."""

from ray import serve

from sigmakin.errors import InputError
from sigmakin_service.server.app import Application, create_app
from sigmakin_service.server.settings import Settings


# Ray's default of five requests at a time would leave nothing to merge or to overlap.
@serve.deployment(name="sigmakin", max_ongoing_requests=Settings().max_queue_requests)
@serve.ingress()
class Replica:
    def __init__(self) -> None:
        self._application = create_app()
        settings = self._application.settings
        if not (settings.bearer_token() or settings.allow_anonymous):
            raise InputError(
                "Ray decides which addresses to listen on, so the service needs a token (SIGMAKIN_TOKEN_FILE "
                "or SIGMAKIN_TOKEN); SIGMAKIN_ALLOW_ANONYMOUS=1 serves without one"
            )

    def __serve_build_asgi_app__(self) -> Application:
        return self._application

    async def check_health(self) -> None:
        """Ray replaces a replica whose device has failed."""
        self._application.service.check_alive()


application = Replica.bind()  # type: ignore[attr-defined]
