<<header>>
name: <<name>>

on:
  workflow_dispatch:
    inputs:
      confirmation:
        description: The text of migration.confirmation in lexops.toml
        required: true
        type: string
      code_commit:
        description: The head of the application's main branch
        required: true
        type: string

permissions: {}

# The nightly run shares this. After a failure or a cancellation, start the workflow again.
concurrency:
  group: nightly-fleet
  cancel-in-progress: false
  queue: max # or a waiting run would be cancelled when the next arrives

defaults:
  run:
    shell: bash

env:
  CONFIRMATION: ${{ inputs.confirmation }}
  CODE_COMMIT: ${{ inputs.code_commit }}

jobs:
  check:
    name: Wait for approval, and check the commit and the branches
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 20
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Check
        <<working_directory>>
        env:
          <<fleet_env>>
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: exec lexops fleet migrate --confirmation="$CONFIRMATION" --code-commit="$CODE_COMMIT" --phase check

  corpus:
    name: Rebuild a corpus
    needs: check
    strategy:
      fail-fast: false
      matrix:
        publisher: <<publishers>>
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 360
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      <<setup>>
      - name: Rebuild
        <<working_directory>>
        env:
          PUBLISHER: ${{ matrix.publisher }}
          <<fleet_env>>
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: exec lexops fleet migrate --confirmation="$CONFIRMATION" --code-commit="$CODE_COMMIT" --phase corpus --publisher "$PUBLISHER"

  derive:
    name: Derive and queue
    needs: corpus
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 240
    permissions:
      contents: write # to commit to the status branch
      <<releases_permission>>
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      <<setup>>
      - name: Derive
        <<working_directory>>
        env:
          <<fleet_env>>
          <<releases_login>>
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: exec lexops fleet migrate --confirmation="$CONFIRMATION" --code-commit="$CODE_COMMIT" --phase derive
