"""The error for rejected requests, with both its HTTP and its gRPC status."""

from http import HTTPStatus

from grpc import StatusCode
from grpc_interceptor.exceptions import GrpcException

_GRPC_CODES = {
    HTTPStatus.FORBIDDEN: StatusCode.PERMISSION_DENIED,
    HTTPStatus.REQUEST_TIMEOUT: StatusCode.DEADLINE_EXCEEDED,
    HTTPStatus.TOO_MANY_REQUESTS: StatusCode.RESOURCE_EXHAUSTED,
}


class RequestError(GrpcException):
    """A rejected request. The message is returned to the client."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message, _GRPC_CODES.get(status, StatusCode.INVALID_ARGUMENT))
        self.status = status


def create_overload_error() -> RequestError:
    """Create the 429 error for load shedding."""
    return RequestError("The server is overloaded. Retry later.", HTTPStatus.TOO_MANY_REQUESTS)


def create_size_error(message: str) -> RequestError:
    """Create a 413 error for a request that exceeds a size limit."""
    return RequestError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
