#!/bin/sh
# Generates observer/v1 from proto/. Generated code needs a runtime at least as new as its generator,
# so the generator is as old as the lowest grpcio that we declare, and has an environment of its own.
set -eu
cd "$(dirname "$0")/.."
environment=build/protoc

if [ ! -x $environment/bin/protoc-gen-mypy_grpc ]; then
  "${PYTHON:-python3}" -m venv --clear $environment
  $environment/bin/pip install -q --only-binary :all: 'grpcio-tools==1.60.*' 'mypy-protobuf==3.5.*' 'setuptools<81' || {
    echo "make proto: grpcio-tools 1.60 needs Python 3.12 or older; try make proto PYTHON=python3.12" >&2
    exit 1
  }
fi

PATH=$environment/bin:$PATH
protoc="python -W ignore -m grpc_tools.protoc -Iproto"
$protoc --python_out=. --pyi_out=. proto/observer/v1/*.proto proto/observer/sandboxes/cri/v1/*.proto
grep -l '^service ' proto/observer/v1/*.proto | xargs -r $protoc --grpc_python_out=. --mypy_grpc_out=quiet:.
