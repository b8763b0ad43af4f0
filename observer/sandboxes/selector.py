"""Which containers to observe."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from observer.v1.events_pb2 import RunStart

NAMESPACE_LABEL = "io.kubernetes.pod.namespace"


@dataclass(frozen=True)
class Selector:
    """A container must have every label, and match one each of the names, images and namespaces that are given."""

    labels: tuple[str, ...] = ()  # KEY or KEY=VALUE
    names: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    container_id: str = ""

    def matches(self, container: RunStart) -> bool:
        return (
            self.container_id in ("", container.container_id)
            and all(_has_label(container.labels, wanted) for wanted in self.labels)
            and _matches_any(self.names, {container.name})
            and _matches_any(self.images, _spellings(container.image))
            and _matches_any(self.namespaces, {container.labels.get(NAMESPACE_LABEL, "")})
        )


def _has_label(labels: Mapping[str, str], wanted: str) -> bool:
    key, equals, value = wanted.partition("=")
    return key in labels and (not equals or labels[key] == value)


def _matches_any(globs: tuple[str, ...], texts: set[str]) -> bool:
    return not globs or any(fnmatchcase(text, glob) for glob in globs for text in texts)


def _spellings(image: str) -> set[str]:
    """An image's name as given, without its tag or digest, and with the implied tag `latest`."""
    repository = image.partition("@")[0]
    if ":" in repository.rpartition("/")[2]:
        return {image, repository.rpartition(":")[0]}
    return {image, repository, f"{repository}:latest"}
