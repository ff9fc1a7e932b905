"""Keeps the in-process level right, with a connection to each primary that only listens."""

import logging
import threading
import time

from redis import ConnectionPool, RedisCluster, RedisError
from redis.connection import ConnectionInterface
from redis.exceptions import RedisClusterException
from redis.sentinel import SentinelConnectionPool

from ._local import LocalLevel, Store
from ._server import Client

HEARTBEAT_SECONDS = 1.0
# A store expires unless its trust is renewed, so a stuck thread or a fork cannot leave it stale.
TRUST_SECONDS = 3.0

logger = logging.getLogger("larder_cache")


class Tracker:
    def __init__(self, client: Client, level: LocalLevel) -> None:
        self._client = client
        self._level = level
        self._closed = threading.Event()
        self.store = self._new_store()
        # The first attempt is the caller's, who then learns of a refusal, such as an ACL's.
        layout = self._connect()
        threading.Thread(target=self._supervise, args=[layout], daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.store.ended.set()

    def _new_store(self) -> Store:
        prefix = bytes(self._client.get_encoder().encode(self._level.prefix))
        return Store(prefix, self._level.max_entries)

    def _connect(self) -> object:
        """Starts listening for the current store. Returns the layout that this holds for."""
        try:
            layout = self._layout()
            for pool in self._primaries():
                link = _subscribe(pool, self.store.prefix)
                threading.Thread(target=_listen, args=[link, self.store], daemon=True).start()
        except BaseException:
            self.store.ended.set()
            raise
        self.store.trusted_until = time.monotonic() + TRUST_SECONDS
        return layout

    def _supervise(self, layout: object) -> None:
        while not self._closed.is_set():
            try:
                if self.store.ended.is_set():
                    self.store = self._new_store()
                    layout = self._connect()
                elif self._layout() == layout:
                    self.store.trusted_until = time.monotonic() + TRUST_SECONDS
                else:
                    self.store.ended.set()
            except (RedisError, RedisClusterException) as error:
                logger.warning("the local level is off until it reconnects: %s", error)
                self.store.ended.set()
            self._closed.wait(HEARTBEAT_SECONDS)
        self.store.ended.set()

    def _layout(self) -> object:
        """Which primary owns which slots. A key that has moved is announced by its new owner."""
        if not isinstance(self._client, RedisCluster):
            pool = self._client.connection_pool
            if not isinstance(pool, SentinelConnectionPool):
                return None
            # A primary that the sentinels cannot reach never hears that it has been replaced.
            # Asking them also closes the pool's idle connections to it.
            return pool.get_master_address()  # type: ignore[no-untyped-call]
        ranges = self._client.execute_command("CLUSTER SLOTS", target_nodes=RedisCluster.RANDOM)
        return {slots: nodes["primary"] for slots, nodes in ranges.items()}

    def _primaries(self) -> list[ConnectionPool]:
        if not isinstance(self._client, RedisCluster):
            return [self._client.connection_pool]
        self._client.nodes_manager.initialize()
        nodes = self._client.get_primaries()
        return [self._client.get_redis_connection(node).connection_pool for node in nodes]


def _subscribe(pool: ConnectionPool, prefix: bytes) -> ConnectionInterface:
    # In RESP2, invalidations are plain messages, which redis-py hands over without a callback.
    options = {name: value for name, value in pool.connection_kwargs.items() if "maint" not in name}
    options |= {"protocol": 2, "decode_responses": False, "health_check_interval": 0}
    link: ConnectionInterface = pool.connection_class(**options)
    try:
        # Under Sentinel only this finds the primary. A command would go to the default address.
        link.connect()
        link.send_command("CLIENT", "ID")
        own_id = link.read_response()
        link.send_command("CLIENT", "TRACKING", "ON", "REDIRECT", own_id, "BCAST", "PREFIX", prefix)
        link.read_response()
        link.send_command("SUBSCRIBE", "__redis__:invalidate")
        link.read_response()
    except BaseException:
        link.disconnect()
        raise
    return link


def _listen(link: ConnectionInterface, store: Store) -> None:
    try:
        awaits_pong = False
        while not store.ended.is_set():
            if not link.can_read(timeout=HEARTBEAT_SECONDS):
                if awaits_pong:
                    raise RedisError("the server has gone silent")
                link.send_command("PING")
                awaits_pong = True
                continue
            awaits_pong = False
            match link.read_response():
                case [b"message", _, None]:
                    store.clear()
                case [b"message", _, list(keys)]:
                    for key in keys:
                        store.forget(key)
    except RedisError as error:
        logger.warning("the local level is off until it reconnects: %s", error)
    finally:
        store.ended.set()
        link.disconnect()
