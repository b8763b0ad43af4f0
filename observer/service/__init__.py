"""Serves a store over gRPC, forwards it to an evaluator, or is that evaluator."""

from observer.service.api import Sandboxes
from observer.service.options import Options
from observer.service.server import Server, serve, serve_evaluator

__all__ = ["Options", "Sandboxes", "Server", "serve", "serve_evaluator"]
