# The checks that are too slow for every change.
name: Weekly

on:
  schedule:
    - cron: "17 2 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        command:
          - ci/test --full
          - ci/sanitize
          - >-
            ci/setup && apt-get install -y clang-16 libclang-rt-16-dev &&
            for name in config log pasted recording snapshot; do ci/fuzz $name 600 || exit; done
          - ci/install-check
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - run: sudo cp "$RUNNER_TEMP/bin/micromamba" /usr/local/bin/
      - run: sudo --preserve-env=CI bash -c "$COMMAND"
        env:
          COMMAND: ${{ matrix.command }}
