"""The limits that docs/capturing-files.md states. A capture is what happens at one end of the agent's phase."""

FILE_TEXT_BYTES = 256 << 10
FILE_HASH_BYTES = 64 << 20

CAPTURE_TEXT_BYTES = 2 << 20
CAPTURE_READ_BYTES = 256 << 20
CAPTURE_READ_SECONDS = 2.0
CAPTURE_SECONDS = 3.0
"""This includes redaction, which comes after reading."""
CHANGED_FILES = 2000
UNREAD_FILES = 100
"""This many more changed files are named but not read, which shows that the limit was reached."""
UNPACKED_FILES = 100
GIVEN_FILES = 300

RUN_TEXT_BYTES = 32 << 20

SNAPSHOT_BYTES = 4 << 20
SNAPSHOT_ENTRIES = 5000
SNAPSHOT_SECONDS = 1.0
