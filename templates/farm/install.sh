#!/bin/bash
# Installs the package's wheel of pocketbench into ./venv, on the farm's host.
set -eu
cd "$(dirname "$0")"

is_recent() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

make_venv() {
  for python in python3 python python3.12 python3.11 python3.13 python3.14; do
    if is_recent "$python" && "$python" -m venv --clear venv; then
      return
    fi
  done
  echo "This host has no usable Python 3.11 or later, so uv is fetching one."
  python3 -m pip install --quiet --only-binary :all: --target bootstrap uv
  rm -rf venv
  bootstrap/bin/uv venv --seed --python '>=3.11' venv
}

make_venv
# On an older host the newest NumPy has no wheel, and building it would use up the job's time.
venv/bin/python -m pip install --quiet --disable-pip-version-check --prefer-binary --no-compile ./tool/*.whl
touch venv/ready
