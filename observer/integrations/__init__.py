"""What runs inside a harness, or reads its results. Each module is named after its harness."""
