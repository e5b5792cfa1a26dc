"""The Device Farm API through boto3: paging, retries, and its failures in our words."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import tenacity

from orchestrator.base import interrupts
from orchestrator.base.errors import PocketbenchError, TransientError, UsageError, require_extra
from orchestrator.base.redaction import redact

REGION = "us-west-2"
"""The only one that has the service."""
ATTEMPTS = 6
FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 30.0

Json = dict[str, Any]
T = TypeVar("T")

_THROTTLED = ("Throttling", "ThrottlingException", "TooManyRequestsException", "RequestLimitExceeded")
_EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired")
_REJECTED = (
    "UnrecognizedClientException", "InvalidClientTokenId", "InvalidSignatureException",
    "IncompleteSignatureException", "SignatureDoesNotMatch", "MissingAuthenticationTokenException",
    "InvalidIdentityToken",
)  # fmt: skip
_SIGN_IN = "Sign in (`aws sso login`, or set AWS_PROFILE or the AWS_ACCESS_KEY_ID variables)."


def pauses() -> Iterator[float]:
    """Between polls: short at first, since most things end soon."""
    pause = FIRST_PAUSE_S
    while True:
        yield pause
        pause = min(pause * 2, LONGEST_PAUSE_S)


def retried(attempt: Callable[[], T], attempts: int, may_pass: Callable[[BaseException], bool]) -> T:
    """Try again, after growing pauses, for as long as the failure is one that `may_pass`."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_attempt(attempts),
        wait=tenacity.wait_exponential(FIRST_PAUSE_S, LONGEST_PAUSE_S),
        sleep=interrupts.pause,
        reraise=True,
    )(attempt)


def is_arn(text: str, kind: str) -> bool:
    return re.fullmatch(rf"arn:aws:devicefarm:[\w-]+:\d*:{kind}:[\w/-]{{1,900}}", text, re.ASCII) is not None


class Service:
    def __init__(self) -> None:
        require_extra("aws", "boto3", "AWS Device Farm")
        import boto3
        from botocore.config import Config

        # We retry for ourselves: botocore would also repeat ScheduleRun, and so start two billed runs.
        config = Config(retries={"total_max_attempts": 1}, connect_timeout=20, read_timeout=60)
        with _translate_errors("CreateClient"):
            session = boto3.session.Session()
            if session.get_credentials() is None:
                raise UsageError("farm-credentials", f"There are no AWS credentials. {_SIGN_IN}")
            try:
                self._client = session.client("devicefarm", region_name=REGION, config=config)
            except ValueError:
                raise UsageError(
                    "bad-option", "AWS_ENDPOINT_URL is not a URL. Correct or unset it."
                ) from None

    def call(self, operation: str, *, repeatable: bool = True, **parameters: Any) -> Json:
        """A call that is not `repeatable` is tried again only when the service says that it refused it."""
        return self._retried(operation, lambda: getattr(self._client, operation)(**parameters), repeatable)

    def listing(self, operation: str, key: str, **parameters: Any) -> list[Json]:
        """Every page's items."""
        pages = self._client.get_paginator(operation).paginate(**parameters)
        return list(self._retried(operation, pages.build_full_result, repeatable=True).get(key, []))

    def _retried(self, operation: str, attempt: Callable[[], Json], repeatable: bool) -> Json:
        def may_pass(error: BaseException) -> bool:
            return isinstance(error, TransientError) and (repeatable or error.id == "farm-throttled")

        return retried(_translate_errors(operation.title().replace("_", ""))(attempt), ATTEMPTS, may_pass)


@contextmanager
def _translate_errors(action: str) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        raise _refusal(action, error.response, error.operation_name) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise TransientError(
            "farm-unreachable", f"Cannot reach AWS Device Farm: {redact(str(error))}. Check the network."
        ) from None
    except exceptions.ParamValidationError as error:
        raise UsageError("farm-refused", f"{action} is malformed: {error}. Check the ARNs.") from None
    except exceptions.BotoCoreError as error:
        # What is left comes from profiles and credential providers, whose own output may hold a secret.
        known = (exceptions.ProfileNotFound, exceptions.PartialCredentialsError, exceptions.ConfigParseError)
        cause = error if isinstance(error, known) else type(error).__name__
        raise UsageError("farm-credentials", f"Cannot get AWS credentials ({cause}). {_SIGN_IN}") from None
    except RuntimeError as error:
        if "expired" not in str(error):  # botocore has no type for credentials that a refresh left expired.
            raise
        raise PocketbenchError("farm-credentials", f"The AWS credentials have expired. {_SIGN_IN}") from None


def _refusal(action: str, response: Json, refused: str) -> PocketbenchError:
    code = response.get("Error", {}).get("Code", "")
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    said = redact(response.get("Error", {}).get("Message") or code).rstrip(".")
    if code in _EXPIRED:
        return PocketbenchError("farm-credentials", f"The AWS credentials have expired. {_SIGN_IN}")
    if code in _REJECTED or refused != action:  # Its own message may quote the request, token and all.
        return PocketbenchError(
            "farm-credentials",
            f"AWS rejected the credentials ({code}). Check this machine's clock. {_SIGN_IN}",
        )
    if code.startswith("AccessDenied"):
        return PocketbenchError(
            "farm-denied",
            f"These credentials may not call devicefarm:{action}. "
            "Grant the IAM policy in docs/reference/farm.md.",
        )
    if code in _THROTTLED or status == 429:
        return TransientError(
            "farm-throttled", f"AWS Device Farm keeps throttling {action}. Try again later."
        )
    if status >= 500:
        return TransientError("farm-unreachable", f"AWS Device Farm failed at {action}: {said}. Try again.")
    if code == "NotFoundException":
        return UsageError("farm-not-found", f"{action} found nothing: {said}. Check the ARN and the account.")
    if code == "LimitExceededException":
        return PocketbenchError(
            "farm-limit", f"{action} met a limit of the account: {said}. Use fewer phones, or try later."
        )
    return PocketbenchError("farm-refused", f"AWS Device Farm refused {action}: {said}. Correct that first.")
