#!/bin/sh
# Prints a Python 3.11 or newer. The system's comes first, since every user can run it.
for python in /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11; do
  if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    exec echo "$python"
  fi
done
