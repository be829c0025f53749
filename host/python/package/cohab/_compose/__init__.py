"""Runs the input of Inspect's Docker provider, a Dockerfile or compose file, as one sandbox."""

from ._images import Build, Images
from ._service import Service, read_service
from ._startup import start

__all__ = ["Build", "Images", "Service", "read_service", "start"]
