"""Results as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # each command imports only its own analysis, to start sooner
    from firmsight.analysis.estimates import Estimates
    from firmsight.analysis.profile import Profile


def profile_json(profile: Profile) -> str:
    fields = asdict(profile)
    if profile.float_result is not None and not math.isfinite(profile.float_result):
        fields["float_result"] = None  # JSON has no NaN or infinity
    return as_json("firmsight.profile/1", fields)


def estimates_json(estimates: Estimates) -> str:
    return as_json("firmsight.blocks/1", vars(estimates))  # asdict would take seconds to copy a large firmware's


def as_json(format_name: str, fields: dict[str, Any]) -> str:
    return json.dumps({"format": format_name, **fields}, indent=2, default=vars) + "\n"
