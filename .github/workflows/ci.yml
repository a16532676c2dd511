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
    name: Everything that a change must pass
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Get the real documents that some tests read
        env:
          DATA: ${{ vars.TEST_DATA_URL }}
        run: git clone --quiet --depth=1 -- "${DATA:?set the variable TEST_DATA_URL}" "$RUNNER_TEMP/data"
      - name: Allow the mount namespace in which a test fills a disk
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: PATH=$PATH:$CONDA/condabin LEXOPS_TEST_DATA=$RUNNER_TEMP/data .ci/run
