"""librdkafka's mock cluster, with librdkafka as the other party on each topic."""

import base64
import ctypes
import hashlib
import hmac
import json
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, Producer, TopicPartition

from support import HOST, wait_until

from .relay import listen, read_exactly, server_tls

PARTITIONS = 3
PRODUCE, FETCH, SASL_HANDSHAKE, SASL_AUTHENTICATE = 0, 1, 17, 36
NOT_LEADER, NOT_ENOUGH_REPLICAS, AUTHENTICATION_FAILED, UNKNOWN_PRODUCER = 6, 19, 58, 59
MESSAGE_TOO_LARGE, DROPPED_CONNECTION = 10, -195

BUNDLED = Path(confluent_kafka.__file__).parent.with_name("confluent_kafka.libs")
LIBRARY = ctypes.CDLL(str(next(BUNDLED.glob("librdkafka*"))))
for pointer_maker in ("rd_kafka_new", "rd_kafka_mock_cluster_new"):
    getattr(LIBRARY, pointer_maker).restype = ctypes.c_void_p
LIBRARY.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class Kafka:
    def __init__(self, stack: ExitStack, brokers: int = 2) -> None:
        self.stack = stack
        handle = ctypes.c_void_p(
            LIBRARY.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512)
        )
        stack.callback(LIBRARY.rd_kafka_destroy, handle)
        self.cluster = ctypes.c_void_p(LIBRARY.rd_kafka_mock_cluster_new(handle, brokers))
        stack.callback(self.call, "cluster_destroy")
        self.servers: str = self.call("cluster_bootstraps").decode()
        self.address = self.servers.split(",")[0]
        self.call("group_initial_rebalance_delay_ms", 0)
        self.call("topic_create", b"changes", PARTITIONS, brokers)
        self.url = f"kafka://{self.address}/changes"

    def call(self, name: str, *args: object) -> Any:  # noqa: ANN401
        return getattr(LIBRARY, f"rd_kafka_mock_{name}")(self.cluster, *args)

    def fail(self, api: int, *codes: int) -> None:
        """Answers the next requests of that kind with these errors."""
        errors = (ctypes.c_int * len(codes))(*codes)
        self.call("push_request_errors_array", api, ctypes.c_size_t(len(codes)), errors)

    def producer(self, **settings: str) -> Producer:
        own = {name.replace("_", "."): value for name, value in settings.items()}
        producer = Producer(
            {"bootstrap.servers": self.servers, "linger.ms": 0, "log_level": 0, **own}
        )
        self.stack.callback(producer.close)
        return producer

    def consumer(self, group: str) -> Consumer:
        consumer = Consumer(
            {
                "bootstrap.servers": self.servers,
                "group.id": group,
                "check.crcs": True,
                "fetch.wait.max.ms": 20,
            }
        )
        self.stack.callback(consumer.close)
        return consumer

    def read(self, is_enough: Callable[[list[Any]], object]) -> list[Any]:
        consumer = self.consumer("reader")
        consumer.assign([TopicPartition("changes", number, 0) for number in range(PARTITIONS)])
        messages: list[Any] = []

        def poll() -> object:
            messages.extend(consumer.consume(1000, 0.05))
            return is_enough(messages)

        wait_until(poll)
        return messages

    def intercept(self, session: Callable[[socket.socket, socket.socket], None]) -> int:
        """Runs `session` between each client and the first broker. Returns its port."""
        port = int(self.address.split(":")[1])

        def connect(client: socket.socket) -> None:
            with socket.create_connection((HOST, port)) as broker:
                session(client, broker)

        front = listen(self.stack, connect)
        self.call("broker_set_host_port", 1, HOST.encode(), front)
        return front

    def guard(self, certificates: Path, user: str, password: str) -> int:
        """Adds TLS and SASL, which the mock lacks."""
        context = server_tls(certificates)

        def session(plain: socket.socket, broker: socket.socket) -> None:
            with context.wrap_socket(plain, server_side=True) as client:
                if authenticate(client, user, password):
                    while True:
                        write_frame(broker, read_frame(client))
                        write_frame(client, read_frame(broker))

        return self.intercept(session)


def encode(message: object) -> bytes | None:
    return (
        message if message is None or isinstance(message, bytes) else json.dumps(message).encode()
    )


def read_frame(connection: socket.socket) -> bytes:
    return read_exactly(connection, int.from_bytes(read_exactly(connection, 4)))


def write_frame(connection: socket.socket, frame: bytes) -> None:
    connection.sendall(len(frame).to_bytes(4) + frame)


def authenticate(client: socket.socket, user: str, password: str) -> bool:
    """The broker's side of SaslHandshake v1 and SaslAuthenticate v0."""
    correlation = b""

    def receive(api: int, length_size: int) -> str:
        nonlocal correlation
        frame = read_frame(client)
        key, _, correlation, name_length = struct.unpack_from(">hh4sh", frame)
        assert key == api
        return frame[10 + name_length + length_size :].decode()

    def answer(is_right: bool, text: str = "") -> bool:
        code = 0 if is_right else AUTHENTICATION_FAILED
        write_frame(client, correlation + struct.pack(">hhi", code, -1, len(text)) + text.encode())
        return is_right

    mechanism = receive(SASL_HANDSHAKE, 2)
    write_frame(client, correlation + struct.pack(">hi", 0, 0))
    first = receive(SASL_AUTHENTICATE, 4)
    if mechanism == "PLAIN":
        return answer(first == f"\0{user}\0{password}")

    algorithm = mechanism.replace("SCRAM-SHA-", "sha")
    challenge = f"r={first.split('r=')[1]}server,s={base64.b64encode(b'salt').decode()},i=4096"
    answer(first.startswith(f"n,,n={user},"), challenge)
    last, proof = receive(SASL_AUTHENTICATE, 4).split(",p=")
    transcript = f"{first[3:]},{challenge},{last}".encode()
    salted = hashlib.pbkdf2_hmac(algorithm, password.encode(), b"salt", 4096)
    client_key, server_key = (
        hmac.digest(salted, own, algorithm) for own in (b"Client Key", b"Server Key")
    )
    signature = hmac.digest(hashlib.new(algorithm, client_key).digest(), transcript, algorithm)
    is_right = base64.b64decode(proof) == bytes(
        a ^ b for a, b in zip(client_key, signature, strict=True)
    )
    return answer(
        is_right, "v=" + base64.b64encode(hmac.digest(server_key, transcript, algorithm)).decode()
    )
