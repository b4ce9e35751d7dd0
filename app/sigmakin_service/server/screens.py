"""The screens that clients have sent or trained lately, by their hashes."""

import asyncio
import json

from cachetools import LRUCache

from sigmakin.api.screen import Screen, read_screen
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import InputError
from sigmakin_service.errors import UnknownScreenError
from sigmakin_service.server.bridges import Bridges, LoadedBridge
from sigmakin_service.server.settings import MIB

REMEMBERED_BYTES = 64 * MIB  # of JSON


class Screens:
    """Used on the event loop only. A client sends its screen again when it has been forgotten."""

    def __init__(self, bridges: Bridges) -> None:
        self._bridges = bridges
        self._known: LRUCache[str, Screen] = LRUCache(REMEMBERED_BYTES, lambda screen: len(screen.text))

    def __len__(self) -> int:
        return len(self._known)

    async def add(self, loaded: LoadedBridge, data: object) -> Screen:
        """`data` is a screen, or its JSON text. It is remembered only if it fits the bridge."""
        screen = await asyncio.to_thread(_read, data)
        await self._load(loaded, screen)
        if len(screen.text) <= REMEMBERED_BYTES:
            self._known[screen.id] = screen
        return screen

    async def get(self, loaded: LoadedBridge, screen_id: str | None, carried: bytes | None) -> Screen:
        """The screen that a batch names or carries, ready on every device."""
        if screen_id is not None and (screen := self._known.get(screen_id)):
            await self._load(loaded, screen)
            return screen
        if carried is None:
            raise UnknownScreenError(
                f"no screen has the id {screen_id!r}; send it to POST /v1/bridges/{{id}}/screens, "
                "or as the schema metadata sigmakin.screen"
            )
        screen = await self.add(loaded, carried)
        if screen_id not in (None, screen.id):
            raise InputError(f"the batch carries the screen {screen.id}, but the query names {screen_id}")
        return screen

    async def _load(self, loaded: LoadedBridge, screen: Screen) -> None:
        """Outside the lanes, since the first screen of a size needs its kernel compiled."""
        for replica in loaded.replicas:
            if not replica.evaluator.has_screen(screen):
                screen.check_bridge(replica.id)
                await self._bridges.load_parts(loaded, [CHANNEL_LISTS] if screen.channels else [])
                await asyncio.to_thread(replica.backend.call, replica.evaluator.load_screen, screen)


def _read(data: object) -> Screen:
    if isinstance(data, bytes):
        try:
            data = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the schema metadata sigmakin.screen is not valid JSON: {error}") from error
    return read_screen(data)
