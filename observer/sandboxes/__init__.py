"""Finding sandboxes, and starting them."""
