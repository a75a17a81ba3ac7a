"""A client's channel: where it goes, its credentials, and gRPC's own retries and balancing."""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import grpc

from ooddetect.errors import ServiceError
from ooddetect.service.access import File, bearer, check_pem_files, read_credential
from ooddetect.service.protocol import (
    KEEPALIVE_MS,
    MAX_REQUEST_BYTES,
    SERVICE_NAME,
    StatusError,
    is_loopback,
    split_address,
)

RETRY_POLICY = {
    "maxAttempts": 5,  # gRPC's own ceiling
    "initialBackoff": "0.2s",
    "maxBackoff": "6s",
    "backoffMultiplier": 3,
    # A stopping server cancels the calls that it has received but not begun.
    "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "ABORTED", "CANCELLED"],
}
SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{"service": SERVICE_NAME}], "retryPolicy": RETRY_POLICY}],
}
OPTIONS = {
    "grpc.service_config": json.dumps(SERVICE_CONFIG),
    "grpc.per_rpc_retry_buffer_size": 2 * MAX_REQUEST_BYTES,  # By default, over 256 KiB is never retried.
    "grpc.max_receive_message_length": -1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.keepalive_time_ms": KEEPALIVE_MS,
    "grpc.http2.max_pings_without_data": 0,
}


class Connection:
    """How to reach one server, or several replicas of it."""

    def __init__(
        self,
        address: str | Sequence[str],
        token: str | None,
        tls: bool | None,
        ca_file: File | None,
        cert_file: File | None,
        key_file: File | None,
    ) -> None:
        self._addresses = (
            [part.strip() for part in address.split(",")] if isinstance(address, str) else address
        )
        if not self._addresses:
            raise ServiceError("The list of servers is empty. Give at least one HOST:PORT.")
        self._local = all(list(map(is_loopback, self._addresses)))  # The list checks every address.
        self.metadata = () if token is None else (("authorization", bearer(token)),)
        if tls is None:  # A token never leaves this machine in the clear unless the caller says so.
            tls = ca_file is not None or cert_file is not None or (token is not None and not self._local)
        check_pem_files(ca_file, cert_file, key_file)
        pems = map(read_credential, (ca_file, key_file, cert_file))
        self._credentials = grpc.ssl_channel_credentials(*pems) if tls else None

    def open(self, api: ModuleType) -> Any:
        """Return a channel of `grpc` or of `grpc.aio`."""
        own = {"grpc.default_authority": self._addresses[0], "grpc.enable_http_proxy": int(not self._local)}
        options = list((OPTIONS | own).items())
        if self._credentials is None:
            return api.insecure_channel(self._target(), options)
        return api.secure_channel(self._target(), self._credentials, options)

    @contextmanager
    def calling(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            message = (
                f"The call to {','.join(self._addresses)} failed ({error.code().name}): {error.details()}"
            )
            raise StatusError(error.code(), message) from None

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                return  # Something answered, and the real call will say what.
            raise StatusError(
                grpc.StatusCode.UNAVAILABLE,
                f"No server answered at {','.join(self._addresses)}. Start one with `ooddetect serve`, "
                f"or check the address and the TLS settings. gRPC says: {error.details()}",
            ) from None

    def _target(self) -> str:
        if len(self._addresses) == 1:
            return f"dns:///{self._addresses[0]}"
        try:  # gRPC takes a list only as numeric addresses.
            numeric = [f"{socket.gethostbyname(h)}:{port}" for h, port in map(split_address, self._addresses)]
        except OSError as error:
            raise ServiceError(
                f"One of {', '.join(self._addresses)} has no IPv4 address: {error.strerror}. Check them."
            ) from error
        return f"ipv4:{','.join(numeric)}"
