<<header>>
# Copy it to .github/workflows in each corpus repository.
name: <<name>>
# `lexops fleet collect` finds the run by this name.
run-name: Ingest ${{ inputs.publisher }} for ${{ inputs.run }}

# `lexops fleet dispatch` sends these inputs.
on:
  workflow_dispatch:
    inputs:
      publisher:
        description: The publisher whose corpus this is
        required: true
        type: string
      run:
        description: The night's stamp, after night/
        required: true
        type: string
      code_commit:
        description: The application's commit
        required: true
        type: string

permissions: {}

concurrency:
  group: fleet-ingest-${{ inputs.publisher }}
  cancel-in-progress: false
  queue: max # or a waiting run would be cancelled when the next arrives

defaults:
  run:
    shell: bash

jobs:
  ingest:
    name: Ingest
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 360
    permissions:
      contents: write # to commit to this corpus
    steps:
      # The token is needed only to read repositories that are private.
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          repository: <<ops>>
          token: <<checkout_token>>
          persist-credentials: false
      <<install>>
      <<setup>>
      - name: Ingest
        <<working_directory>>
        env:
          PUBLISHER: ${{ inputs.publisher }}
          RUN: ${{ inputs.run }}
          CODE_COMMIT: ${{ inputs.code_commit }}
          <<fleet_env>>
        run: exec lexops fleet ingest --publisher="$PUBLISHER" --run="${RUN#night/}" --code-commit="$CODE_COMMIT" --out "$RUNNER_TEMP/record.json"
      - if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: lexops-record
          path: ${{ runner.temp }}/record.json
          overwrite: true
          retention-days: 7
