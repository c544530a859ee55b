"""Log in to Amazon MSK with IAM, which librdkafka can do only through an OAuth callback."""

import os
import re
from collections.abc import Mapping
from typing import Any

from dqwatch.models.errors import InputError

_MECHANISM = "AWS_MSK_IAM"  # Java's name for it
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def with_iam(brokers: str, properties: Mapping[str, str]) -> dict[str, Any]:
    """The properties as librdkafka needs them. Credentials come from AWS's usual chain."""
    others = {name: value for name, value in properties.items() if name not in ("sasl.mechanism", "sasl.mechanisms")}
    if properties.get("sasl.mechanism", properties.get("sasl.mechanisms", "")).upper() != _MECHANISM:
        return dict(properties)
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError:
        raise InputError(f"{_MECHANISM} needs the extra `aws`: pip install '.[aws]'") from None
    in_host = _REGION_IN_HOST.search(brokers)
    region = in_host[1] if in_host else os.environ.get("AWS_REGION")
    if not region:
        raise InputError(f"{_MECHANISM} needs a region, and the brokers' names show none: set AWS_REGION")

    def token(_: str) -> tuple[str, float]:
        signed, expires_at_ms = MSKAuthTokenProvider.generate_auth_token(region)
        return signed, expires_at_ms / 1000

    return {"security.protocol": "SASL_SSL", **others, "sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}
