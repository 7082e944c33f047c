"""What a shadow takes from the configuration."""

import msgspec

from roost.formats.config import Config
from roost.formats.errors import FormatError
from roost.formats.eventlog import LogFormat
from roost.formats.settings.queue import read_log_format

_USUAL_LIMIT = 8


class ShadowSettings(LogFormat, frozen=True):
    # How many jobs may be getting their inputs, and returning their outputs, at one time. 0 is any number.
    max_uploads: int = _USUAL_LIMIT
    max_downloads: int = _USUAL_LIMIT


def read_shadow_settings(config: Config) -> ShadowSettings:
    return ShadowSettings(
        **msgspec.structs.asdict(read_log_format(config)),
        max_uploads=_limit(config, "MAX_CONCURRENT_UPLOADS"),
        max_downloads=_limit(config, "MAX_CONCURRENT_DOWNLOADS"),
    )


def _limit(config: Config, name: str) -> int:
    if (limit := config.integer(name)) is not None and limit < 0:
        raise FormatError(f"{name} must be at least 0, not {limit}", config.location(name))
    return _USUAL_LIMIT if limit is None else limit
