"""The bridges that are loaded, and the creation requests of those that were."""

import asyncio
import functools
import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

import sigmakin
from sigmakin.api.counters import Counters
from sigmakin.api.steps import Result
from sigmakin.backends.interface import Backend
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import InputError, ModelError
from sigmakin.model.catalog import list_models, load_model
from sigmakin.runtime.evaluator import MissingPartsError
from sigmakin_service.errors import OverloadedError, UnknownBridgeError
from sigmakin_service.server.compiler import Compiler
from sigmakin_service.server.long_batches import step_rows
from sigmakin_service.server.scheduler import BridgeQueue
from sigmakin_service.server.settings import MIB, Settings

MAX_PENDING = 64  # distinct bridges that compile, load or wait to
REMEMBERED_BYTES = 32 * MIB
_MOST_FORMS = 32
_MOST_IDS = 1 << 14


class LoadedBridge(BridgeQueue):
    def __init__(self, replicas: Sequence[sigmakin.Bridge]) -> None:
        super().__init__(replicas)
        self.bridge = replicas[0]
        for replica in replicas:
            replica.evaluator.may_compile = False
        self.step_rows = step_rows(self.bridge)
        self.ready_for: LRUCache[Hashable, int] = LRUCache(_MOST_FORMS)  # what `load_for` gave, by its form
        self.particles = len(self.bridge.subprocesses[0].pdg_ids)
        self.description = json.dumps(self.bridge.describe(), separators=(",", ":")).encode()


@dataclass
class _Pending:
    task: asyncio.Future[Any]
    waiters: int = 0


class Bridges:
    """Used on the event loop only. A bridge that was deleted or evicted is loaded again on demand."""

    def __init__(self, settings: Settings, backends: Sequence[Backend], counters: Counters) -> None:
        self._settings, self._backends, self._counters = settings, backends, counters
        self.compiler = Compiler(settings, counters)
        # Least recently used first. Not an LRUCache, which cannot be listed in that order.
        self.loaded: OrderedDict[str, LoadedBridge] = OrderedDict()
        self._remembered: LRUCache[str, bytes] = LRUCache(REMEMBERED_BYTES, len)
        self._with_widths: LRUCache[Hashable, sigmakin.Resolved] = LRUCache(settings.max_bridges)
        # For each id, the sets of particles whose widths were Auto in one of its creations.
        self._auto_widths: LRUCache[str, set[frozenset[int]]] = LRUCache(_MOST_IDS)
        self._threads = ThreadPoolExecutor(4, "sigmakin-load")  # a slow model must not hold up decoding
        self._pending: dict[Hashable, _Pending] = {}

    async def create(self, spec: sigmakin.BridgeSpec) -> LoadedBridge:
        return await self._load(await self._resolve(spec))

    def find(self, bridge_id: str) -> LoadedBridge | None:
        loaded = self.loaded.get(bridge_id)
        if loaded:
            self.loaded.move_to_end(bridge_id)
        return loaded

    async def get(self, bridge_id: str, carried: sigmakin.BridgeSpec | None = None) -> LoadedBridge:
        if loaded := self.find(bridge_id):
            return loaded
        if carried is not None:
            return await self._load(await self.resolve_carried(bridge_id, carried))
        if bridge_id in self._remembered:
            resolved = await self._resolve(sigmakin.BridgeSpec(**json.loads(self._remembered[bridge_id])))
            if resolved.id == bridge_id:  # its UFO folder may have been edited since
                return await self._load(resolved)
        raise _unknown(bridge_id)

    async def resolve_carried(self, bridge_id: str, carried: sigmakin.BridgeSpec) -> sigmakin.Resolved:
        resolved = await self._resolve(carried)
        if resolved.id != bridge_id:
            raise InputError(
                f"the request's creation JSON gives the id {resolved.id} here, not {bridge_id[:80]}; "
                "if it is unchanged, this replica has another model or version"
            )
        return resolved

    def require_one_meaning(self, bridge_id: str) -> None:
        """An Auto width and the number that it comes to give one id, but differ at other parameter points."""
        if len(self._auto_widths.get(bridge_id, ())) > 1:
            raise InputError(
                "this bridge was created both with an Auto width and with its value; to say which is meant, "
                "send the creation JSON as the schema metadata sigmakin.bridge"
            )

    def delete(self, bridge_id: str) -> None:
        if not self.loaded.pop(bridge_id, None) and bridge_id not in self._remembered:
            raise _unknown(bridge_id)

    async def load_parts(self, loaded: LoadedBridge, parts: Collection[str]) -> None:
        """Compile what the bridge lacks under the caps, before the engine would do so without any."""
        if missing := frozenset().union(*(each.evaluator.code.missing(parts) for each in loaded.replicas)):
            resolved = loaded.bridge.resolved
            await self.once((resolved.code_id, missing), lambda: self._compile(resolved, missing))
            for replica in loaded.replicas:
                await self.in_thread(functools.partial(replica.evaluator.load, missing, are_compiled=True))

    async def with_parts(self, loaded: LoadedBridge, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """For work that learns only on its way which parts it needs. It starts again once they are there."""
        while True:
            try:
                return await attempt()
            except MissingPartsError as error:
                missing = error.parts
            await self.load_parts(loaded, missing)

    async def load_for(
        self, loaded: LoadedBridge, request: sigmakin.Request, plan_key: Hashable = None
    ) -> int:
        """Load all that a batch needs, and return its `Evaluator.further_entries`."""
        columns, shape = tuple(request.columns), request.momenta.shape[1:]
        form = request.verb, columns, shape, request.all_outputs, request.invalid, plan_key
        if (entries := loaded.ready_for.get(form)) is None:
            evaluator = loaded.replicas[-1].evaluator  # the last replica is the last to load a part
            await self.load_parts(loaded, await self.in_thread(lambda: evaluator.missing_parts(request)))
            entries = await self.in_thread(lambda: evaluator.further_entries(request))
            if request.verb == "project" or request.invalid == "nan":
                for replica in loaded.replicas:  # their small kernels must not compile on the event loop
                    await self.in_thread(functools.partial(replica.run, [request.rows(0, 0)]))
            loaded.ready_for[form] = entries
        return entries

    async def channels(self, bridge_id: str) -> list[list[dict[str, Any]]]:
        loaded = await self.get(bridge_id)
        await self.in_thread(loaded.bridge.evaluator.code.check_listable)
        await self.load_parts(loaded, [CHANNEL_LISTS])
        return await self.in_thread(loaded.bridge.channels)

    async def describe_model(self, name: str, width_scheme: str = "fixed") -> dict[str, Any]:
        return await self.in_thread(lambda: load_model(name, self._settings.models, width_scheme).describe())

    async def describe_models(self) -> list[dict[str, Any]]:
        """One model at a time, since a folder of them can take minutes to load."""
        names = await self.in_thread(lambda: list_models(self._settings.models))
        descriptions = []
        for name in names:
            if f"{name}-full" in names:  # every model has that restriction, and no restriction has
                try:
                    description = await self.describe_model(name)
                except ModelError as error:  # one broken folder must not hide the others
                    description = {"name": name, "error": str(error)}
                restrictions = [other for other in names if other.startswith(f"{name}-")]
                descriptions.append(description | {"restrictions": restrictions})
        return descriptions

    async def close(self) -> None:
        tasks = [pending.task for pending in self._pending.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def in_thread(self, work: Callable[[], Any]) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def _resolve(self, spec: sigmakin.BridgeSpec) -> sigmakin.Resolved:
        """Computing widths can take seconds, so it is capped and stopped as a compilation is."""
        models = self._settings.models
        model = await self.in_thread(lambda: load_model(spec.model, models, spec.width_scheme))
        choice = await self.in_thread(lambda: model.choose(spec.param_card, spec.parameters))
        if None not in choice.values.values():  # no width is Auto
            return await self.in_thread(lambda: sigmakin.resolve(spec, models))
        key = _creation_json(spec), model.digest
        if key not in self._with_widths:
            task = f"computing the widths for {spec.process!r}"
            self._with_widths[key] = await self.once(
                key, lambda: self.compiler.run(task, sigmakin.resolve, spec, models)
            )
        return self._with_widths[key]

    async def _load(self, resolved: sigmakin.Resolved) -> LoadedBridge:
        self._auto_widths.setdefault(resolved.id, set()).add(frozenset(resolved.point.decay_tables))
        return self.find(resolved.id) or await self.once(resolved.id, lambda: self._build(resolved))

    async def _compile(self, resolved: sigmakin.Resolved, parts: Collection[str] = ()) -> None:
        for backend in self._backends:
            await self.compiler.compile(resolved, backend.target, parts)

    async def _build(self, resolved: sigmakin.Resolved) -> LoadedBridge:
        def load() -> LoadedBridge:
            return LoadedBridge(
                [sigmakin.Bridge(resolved, backend=each, counters=self._counters) for each in self._backends]
            )

        await self._compile(resolved)
        loaded = self.loaded[resolved.id] = await self.in_thread(load)
        if len(self.loaded) > self._settings.max_bridges:
            self.loaded.popitem(last=False)  # requests under way keep it alive until they end
        if len(creation := _creation_json(resolved.spec)) <= REMEMBERED_BYTES:
            self._remembered[resolved.id] = creation
        return loaded

    async def once(self, key: Hashable, start: Callable[[], Awaitable[Any]]) -> Any:
        """Callers with the same key share one task, which is dropped when the last of them has gone."""
        if key not in self._pending:
            if len(self._pending) >= MAX_PENDING:
                raise OverloadedError(f"{MAX_PENDING} bridges are waiting to be compiled; retry shortly")
            self._pending[key] = _Pending(asyncio.ensure_future(start()))
        pending = self._pending[key]
        pending.waiters += 1
        try:
            return await asyncio.shield(pending.task)
        finally:
            pending.waiters -= 1
            if not pending.waiters:
                del self._pending[key]
                pending.task.cancel()


def _creation_json(spec: sigmakin.BridgeSpec) -> bytes:
    return json.dumps(vars(spec)).encode()


def _unknown(bridge_id: str) -> UnknownBridgeError:
    return UnknownBridgeError(
        f"no bridge has the id {bridge_id[:80]!r}; create it with POST /v1/bridges, "
        "or send its creation JSON as the schema metadata sigmakin.bridge"
    )
