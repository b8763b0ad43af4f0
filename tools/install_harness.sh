#!/bin/sh
# Installs one harness, with the observer beside it, in an environment of its own: install_harness.sh NAME
set -eu
cd "$(dirname "$0")/.."
uv=.venv/bin/uv
export UV_SYSTEM_CERTS=1 # As apt does, so that a mirror with the machine's own certificate works.
folder=.harnesses/$1
python=.venv/bin/python
harbor=harbor==0.26.0
inspect=inspect-ai==0.3.298
mini=mini-swe-agent==2.4.6

# Prints a Python 3.12 or newer. Given only a version, uv looks further and can download one.
newer_python() {
  for name in python3.12 python3.13 python3 "$PWD/.harnesses/python/bin/python"; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
      exec "$name" -c 'import sys; print(sys.executable)'
    fi
  done
  command -v micromamba >/dev/null || exec echo 3.12
  micromamba create --quiet --yes --prefix "$PWD/.harnesses/python" --channel conda-forge python=3.12 >&2
  echo .harnesses/python/bin/python
}

case $1 in
tools) # As users install them: with `uv tool`, on a Python of their own, and with no observer beside them.
  echo "Installing $harbor and $inspect in $folder" >&2
  python=$(newer_python)
  for tool in $harbor $inspect; do
    UV_TOOL_DIR=$PWD/$folder UV_TOOL_BIN_DIR=$PWD/$folder/bin $uv tool install --quiet --force --python "$python" "$tool"
  done
  exec touch "$folder/.installed"
  ;;
harbor) packages="$harbor asciinema==2.4.0" python=$(newer_python) ;;
inspect) packages=$inspect ;;
mini-swe-agent) packages=$mini ;;
swe-bench) packages=swebench==5.0.2 ;;
*) echo "usage: $0 harbor|inspect|mini-swe-agent|swe-bench|tools" >&2 && exit 2 ;;
esac

echo "Installing $packages in $folder" >&2
"$folder/bin/python" -c '' 2>/dev/null || $uv venv --quiet --clear --python "$python" "$folder"
$uv pip install --quiet --python "$folder/bin/python" $packages --editable .
# For Harbor to run inside the developer image, whose Python may not be this machine's.
[ "$1" != harbor ] || $uv pip install --quiet --python "$folder/bin/python" --python-version 3.11 --target "$folder/agent" $mini
touch "$folder/.installed"
