name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      # Formatters differ between releases, so the linters run on the one that the code follows.
      - run: docker run --rm -v "$PWD:/source:ro" golang:1.26-bookworm sh -c 'cp -r /source /walpost && /walpost/.ci/lint'

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      # The upgrade test builds the released commit.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/walpost-tests/java
          key: java-${{ hashFiles('tests/support/java/*/pom.xml') }}
      - run: tests/run

  # The tests put a ready package into the image. This compiles it there, as users do.
  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f deploy/Dockerfile -t walpost .
      - run: docker run --rm --read-only walpost --version
