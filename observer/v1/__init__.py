"""Messages and stubs generated from proto/observer/v1 by `make proto`."""
