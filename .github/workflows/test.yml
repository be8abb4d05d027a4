name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - run: sudo cp "$RUNNER_TEMP/bin/micromamba" /usr/local/bin/
      # The tests of containers, ssh and Slurm mount file systems.
      - run: sudo --preserve-env=CI ci/test
