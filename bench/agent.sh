#!/bin/bash
# Agent-like work in a fresh copy of a small project: git, grep, a C build and pytest. $1 is Python.
set -e
cp -r project attempt
cd attempt
git init -q .
git add -A
git -c user.name=agent -c user.email=agent@example.org commit -qm start
for word in socket 'def __init__' TODO; do grep -rn "$word" lib | wc -l; done
sed -i 's/return 1;/return 2;/' src/part*.c
git diff --stat
make -s -C src
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "$1" -m pytest -q tests
git status --short
cd ..
rm -r attempt
