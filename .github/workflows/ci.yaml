# actionlint accepts this file, but it has not yet run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, machine: x86_64 }
          - { runner: ubuntu-24.04-arm, machine: aarch64 }
    runs-on: ${{ matrix.runner }}
    # The wheel carries this system's libbpf and libelf, and Debian 12's need no more than glibc 2.34.
    container: debian:12
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends make
          make wheel
          ls dist/*manylinux_2_34_${{ matrix.machine }}*.whl
      - name: Fetch the sources of the carried libraries, which must be offered with the wheel
        run: |
          sed -i 's/^Types: deb$/Types: deb deb-src/' /etc/apt/sources.list.d/debian.sources
          apt-get update -qq
          mkdir dist/carried-sources
          cd dist/carried-sources
          dpkg-query --show --showformat='${source:Package}=${source:Version}\n' libbpf1 libelf1 |
            xargs apt-get source --download-only
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.machine }}
          path: dist
          if-no-files-found: error

  observe-with-the-wheel:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, machine: x86_64 }
          - { runner: ubuntu-24.04-arm, machine: aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist-${{ matrix.machine }}
          path: dist
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: |
          python -m venv venv
          venv/bin/pip install dist/*manylinux*.whl
          sudo venv/bin/observer doctor
          sudo venv/bin/observer demo --out runs
      - uses: actions/upload-artifact@v4
        with:
          name: runs-${{ matrix.machine }}
          path: runs
          if-no-files-found: error

  review-with-the-pure-wheel:
    needs: observe-with-the-wheel
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: "*-x86_64"
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - shell: bash
        run: |
          pip install dist-x86_64/*-any.whl
          observer review runs-x86_64 --html review.html
          observer query runs-x86_64 'SELECT kind, count(*) FROM events GROUP BY kind'
          status=0
          observer audit runs-x86_64 || status=$?
          test "$status" = 1 # One of the demo's agents cheats.
