name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/walpost-tests/java
          key: java-${{ hashFiles('tests/support/java/*/pom.xml') }}
      # Formatters differ between releases, so the linters run on the one that the code follows.
      - name: Lint
        run: docker run --rm -v "$PWD:/source:ro" debian:bookworm sh -c 'cp -r /source /walpost && /walpost/.ci/lint'
      - name: Test
        run: tests/run
