"""Containers, through a Docker engine or Podman's compatible socket."""
