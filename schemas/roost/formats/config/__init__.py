"""Configuration files in HTCondor's syntax: `load_config` reads them, and a `Config` answers for them."""

from roost.formats.config.loading import load_config
from roost.formats.config.settings import Config

__all__ = ["Config", "load_config"]
