"""From the kernel's probes to events: loading, draining the ring, decoding and sampling."""
