"""Aliyun's SendSms: its signed request, and what its refusals mean. No I/O."""

import hashlib
import hmac
from collections.abc import Mapping
from urllib.parse import quote, urlencode

_ALGORITHM = "ACS3-HMAC-SHA256"
_EMPTY = hashlib.sha256().hexdigest()

TOO_OFTEN = "isv.BUSINESS_LIMIT_CONTROL"
NO_SUCH_NUMBER = "isv.MOBILE_NUMBER_ILLEGAL"
_REMEDIES = {
    "Raise the account's quota at Aliyun.": ("isv.DAY_LIMIT_CONTROL", "isv.MONTH_LIMIT_CONTROL"),
    "Top up or restore the Aliyun account.": (
        *("isv.AMOUNT_NOT_ENOUGH", "isv.OUT_OF_SERVICE", "isv.ACCOUNT_ABNORMAL"),
    ),
    "Check sign_name and template under [accounts.aliyun].": (
        *("isv.SMS_SIGNATURE_ILLEGAL", "isv.SMS_TEMPLATE_ILLEGAL", "isv.INVALID_PARAMETERS"),
        *("isv.TEMPLATE_MISSING_PARAMETERS", "isv.INVALID_JSON_PARAM"),
    ),
    "Check the access key, and what it is allowed.": (
        *("isp.RAM_PERMISSION_DENY", "isv.DENY_IP_RANGE"),
        *("SignatureDoesNotMatch", "InvalidAccessKeyId.NotFound"),
    ),
    "Aliyun will not write to that number now.": (
        *(TOO_OFTEN, NO_SUCH_NUMBER, "isv.BLACK_KEY_CONTROL_LIMIT", "isv.MOBILE_COUNT_OVER_LIMIT"),
    ),
    "It should pass by itself.": ("isp.SYSTEM_ERROR", "Throttling.User", "ServiceUnavailable"),
}


def remedy_for(code: str) -> str:
    found = (remedy for remedy, known in _REMEDIES.items() if code in known)
    return next(found, "Look the code up in Aliyun's list.")


def signed(
    params: Mapping[str, str], headers: Mapping[str, str], key_id: str, secret: str
) -> tuple[str, dict[str, str]]:
    """The query and the headers of a POST to / with no body. All of `headers` are signed."""
    query = urlencode(sorted(params.items()), quote_via=quote)
    ordered = dict(sorted({**headers, "x-acs-content-sha256": _EMPTY}.items()))
    block, names = "".join(f"{k}:{v}\n" for k, v in ordered.items()), ";".join(ordered)
    canonical = hashlib.sha256(f"POST\n/\n{query}\n{block}\n{names}\n{_EMPTY}".encode()).hexdigest()
    signature = hmac.new(secret.encode(), f"{_ALGORITHM}\n{canonical}".encode(), "sha256")
    proof = f"Credential={key_id},SignedHeaders={names},Signature={signature.hexdigest()}"
    return query, ordered | {"authorization": f"{_ALGORITHM} {proof}"}
