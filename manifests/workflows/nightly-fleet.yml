<<header>>
name: <<name>>

on:
  schedule:
    - cron: <<schedule>>
  workflow_dispatch:
    inputs:
      force_index_publisher:
        description: Poll nobody, and queue this publisher alone
        type: string

permissions: {}

# The migration shares this. A newcomer waits, and a run is never cancelled.
concurrency:
  group: nightly-fleet
  cancel-in-progress: false
  queue: max # or a waiting run would be cancelled when the next arrives

defaults:
  run:
    shell: bash

jobs:
  # It gets no signing key, and with no `id-token` it has no Azure login.
  night:
    name: Ingest, derive and queue
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 360
    permissions:
      contents: write # to commit to the status branch
      issues: write # to report a failed night
      <<releases_permission>>
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      <<setup>>
      - name: Run the night
        <<working_directory>>
        env:
          FORCE_INDEX_PUBLISHER: ${{ inputs.force_index_publisher }}
          <<fleet_env>>
          <<releases_login>>
          LEXOPS_ADMIN_TOKEN: ${{ secrets.LEXOPS_ADMIN_TOKEN }}
        run: |
          <<fan_out>>
          exec lexops fleet run
