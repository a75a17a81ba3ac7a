"""What servers and clients agree on beyond the .proto file: limits, addresses and statuses."""

import ipaddress

import grpc

from ooddetect.errors import ServiceError
from ooddetect.service import defaults
from ooddetect.service.v1 import scoring_pb2 as pb

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["ScoringService"].full_name
MAX_REQUEST_BYTES = 16 * 2**20
MAX_SCORED_STRUCTURES = 20_000
MAX_EXPLAINED_STRUCTURES = 100
KEEPALIVE_MS = 30_000


class StatusError(ServiceError):
    """A call that ended with a gRPC status other than OK, which is in `code`."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return self.args[1]


def split_address(address: str) -> tuple[str, int]:
    """Return the host, without the brackets of IPv6, and the port."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ServiceError(f"{address!r} is not an address. Give HOST:PORT, such as {defaults.ADDRESS}.")
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
