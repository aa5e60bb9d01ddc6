"""Clients of one boto3 session, and errors that say what to do. boto3 loads at the first call."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipemode.errors import ConfigError

CONNECTIONS = 32
READERS = 64
"""How many objects a stream asks for at once: at 20 ms each, 32 would not keep two cores busy."""

_LOG_IN = "run 'aws configure' or 'aws sso login', or set AWS_PROFILE"
_MISSING = ("404", "NoSuchKey", "NoSuchBucket")
_DENIED = ("403", "AccessDenied", "AccessDeniedException")
_THROTTLED = ("Throttling", "ThrottlingException", "TooManyRequestsException", "SlowDown")
_LOGGED_OUT = (
    *("ExpiredToken", "ExpiredTokenException", "InvalidAccessKeyId"),
    *("InvalidSignatureException", "SignatureDoesNotMatch", "UnrecognizedClientException"),
)
_REMEDIES = {
    **dict.fromkeys(_LOGGED_OUT, _LOG_IN),
    **dict.fromkeys(_DENIED, "docs/start/sagemaker.md lists the permissions that are needed"),
    **dict.fromkeys(_THROTTLED, "AWS is throttling these calls, so try again in a minute"),
    "ResourceLimitExceeded": "ask for more in Service Quotas, or choose another instance type",
}


class AwsError(ConfigError):
    """A call to AWS failed, after botocore's retries. `code` and `said` are the service's own."""

    def __init__(
        self, cause: str, remedy: str = "", code: str = "", said: str = "", transient: bool = False
    ) -> None:
        super().__init__(cause, remedy)
        self.code, self.said, self.transient = code, said, transient
        self.missing, self.denied = code in _MISSING, code in _DENIED


class Clients:
    """Without a session, the one that the environment describes."""

    def __init__(self, session: Any = None) -> None:
        self.session = session
        self.patient = True
        """If not, a call gets one short try, and after one that is not answered none is made."""
        self._made: dict[tuple[int, str], Any] = {}
        """By process and service, as a fork must not use its parent's connections."""
        self._making = threading.Lock()  # Threads may share a client, but not a session.

    def client(self, service: str) -> Any:
        with self._making:
            if (key := (os.getpid(), service)) not in self._made:
                self._made[key] = self._connect(service)
            return self._made[key]

    def _connect(self, service: str) -> Any:
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=15, max_pool_connections=READERS)
        if "AWS_MAX_ATTEMPTS" not in os.environ:  # A config object would overrule it.
            config = config.merge(Config(retries={"mode": "standard", "total_max_attempts": 8}))
        if not self.patient:
            once = {"total_max_attempts": 1}
            config = config.merge(Config(connect_timeout=2, read_timeout=3, retries=once))
        with calling(f"connect to {service}"):
            self.session = self.session or boto3.Session()
            client = self.session.client(service, config=config)
        if not self.patient:
            _give_up_after_silence(client)
        return client


def _give_up_after_silence(client: Any) -> None:
    def give_up(exception: Exception, **_: Any) -> None:
        def refuse(**_: Any) -> None:
            raise exception

        client.meta.events.register("before-call", refuse)

    client.meta.events.register("after-call-error", give_up)


@contextmanager
def calling(action: str) -> Iterator[None]:
    """Turn boto3's errors in the block into "cannot <action>: <cause>; <remedy>"."""
    from boto3.exceptions import Boto3Error
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        raise _refusal(action, error) from error
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError) as error:
        raise AwsError(f"cannot {action}: there are no AWS credentials", _LOG_IN) from error
    except (exceptions.SSOError, exceptions.TokenRetrievalError) as error:
        raise AwsError(f"cannot {action}: {error}", _LOG_IN) from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        remedy = "check the network and the region"
        raise AwsError(f"cannot {action}: {error}", remedy, transient=True) from error
    except (exceptions.BotoCoreError, Boto3Error) as error:
        if isinstance(error.__context__, exceptions.ClientError):  # upload_file wraps its errors.
            raise _refusal(action, error.__context__) from error
        raise AwsError(f"cannot {action}: {error}") from error


def _refusal(action: str, error: Any) -> AwsError:
    details, status = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
    code, said = details.get("Code", ""), (details.get("Message") or "it was refused").rstrip(".")
    transient = code in _THROTTLED or status.get("HTTPStatusCode", 0) >= 500
    cause = f"cannot {action}: {said} ({code})"
    return AwsError(cause, _REMEDIES.get(code, ""), code, said, transient)
