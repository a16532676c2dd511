name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: ${{ matrix.part }} ${{ matrix.points }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { part: checks, points: "" }
          - { part: tests, points: "" }
          - { part: sweep, points: 1/4 }
          - { part: sweep, points: 2/4 }
          - { part: sweep, points: 3/4 }
          - { part: sweep, points: 4/4 }
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Install the Rust that Cargo.toml names
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile default --target x86_64-pc-windows-msvc
          rustup default "$version"
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cargo/registry
            target
          key: ${{ matrix.part }}-${{ hashFiles('Cargo.*', '.cargo/*', 'scripts/install-peers', 'tests/peers/requirements.txt') }}
      - name: Get the real documents that some tests read
        if: vars.TEST_DATA_URL
        env:
          DATA: ${{ vars.TEST_DATA_URL }}
        run: git clone --quiet --depth=1 -- "$DATA" "$RUNNER_TEMP/data"
      - name: Allow the mount namespace in which a test fills a disk
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - env:
          PART: ${{ matrix.part }}
          LEXOPS_POINTS: ${{ matrix.points }}
        run: LEXOPS_TEST_DATA=$RUNNER_TEMP/data .ci/run "$PART"

  rehearse:
    name: The main job on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read # to check this repository out
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Install the Rust that Cargo.toml names
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cargo/registry
            target
          key: rehearse-${{ matrix.runner }}-${{ hashFiles('Cargo.*', '.cargo/*') }}
      - run: cargo run --locked -- rehearse
