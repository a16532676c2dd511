# Generated from lexops.toml. Change that, and run `lexops workflows write`.
name: "migrate-fleet"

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
    runs-on: "ubuntu-latest"
    environment: "corpus-v4-migration"
    timeout-minutes: 20
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Find lexops
        run: |
          if ! command -v lexops; then
            echo '::error::Set workflows.install in lexops.toml, and run: lexops workflows write'
            exit 2
          fi
      - name: Check
        env:
          GH_TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
          LEXOPS_JOB_TOKEN: ${{ github.token }}
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: exec lexops fleet migrate --confirmation="$CONFIRMATION" --code-commit="$CODE_COMMIT" --phase check

  corpus:
    name: Rebuild a corpus
    needs: check
    strategy:
      fail-fast: false
      matrix:
        publisher: ["lu-legilux", "eu-eurlex"]
    runs-on: "ubuntu-latest"
    environment: "corpus-v4-migration"
    timeout-minutes: 360
    permissions:
      contents: read # to check this repository out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Find lexops
        run: |
          if ! command -v lexops; then
            echo '::error::Set workflows.install in lexops.toml, and run: lexops workflows write'
            exit 2
          fi
      - uses: actions/setup-dotnet@26b0ec14cb23fa6904739307f278c14f94c95bf1
        with:
          "dotnet-version": "10.0.x"
      - name: Rebuild
        env:
          PUBLISHER: ${{ matrix.publisher }}
          GH_TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
          LEXOPS_JOB_TOKEN: ${{ github.token }}
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: exec lexops fleet migrate --confirmation="$CONFIRMATION" --code-commit="$CODE_COMMIT" --phase corpus --publisher "$PUBLISHER"

  derive:
    name: Derive and queue
    needs: corpus
    runs-on: "ubuntu-latest"
    environment: "corpus-v4-migration"
    timeout-minutes: 240
    permissions:
      contents: write # to commit to the status branch
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Find lexops
        run: |
          if ! command -v lexops; then
            echo '::error::Set workflows.install in lexops.toml, and run: lexops workflows write'
            exit 2
          fi
      - uses: actions/setup-dotnet@26b0ec14cb23fa6904739307f278c14f94c95bf1
        with:
          "dotnet-version": "10.0.x"
      - name: Derive
        env:
          GH_TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
          LEXOPS_JOB_TOKEN: ${{ github.token }}
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: exec lexops fleet migrate --confirmation="$CONFIRMATION" --code-commit="$CODE_COMMIT" --phase derive
