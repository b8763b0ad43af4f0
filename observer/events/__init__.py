"""Events as flat JSON objects. The messages themselves are in `observer.v1.events_pb2`."""

from observer.events.flat import KINDS, as_json, error_name, kind_of

__all__ = ["KINDS", "as_json", "error_name", "kind_of"]
