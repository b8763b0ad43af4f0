"""Serves a store over gRPC, forwards its runs to an evaluator service, or acts as that service."""

from observer.service.api import Sandboxes
from observer.service.options import ServiceOptions
from observer.service.server import Server, serve, serve_evaluator

__all__ = ["Sandboxes", "Server", "ServiceOptions", "serve", "serve_evaluator"]
