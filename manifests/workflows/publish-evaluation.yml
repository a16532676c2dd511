<<header>>
name: <<name>>
run-name: Publish ${{ inputs.evaluation_release }}

# `lexops stage evaluation` prints these inputs.
on:
  workflow_dispatch:
    inputs:
      evaluation_release:
        description: The tag of the staged draft
        required: true
        type: string
      candidate_revision:
        description: The revision that was evaluated
        required: true
        type: string
      verifier_code_commit:
        description: If given, a later commit whose code judges the evidence
        type: string

permissions: {}

# A group holds only within one repository. So run `lexops deploy` here too, under this group.
concurrency:
  group: <<group>>
  cancel-in-progress: false
  queue: max # or a waiting run would be cancelled when the next arrives

defaults:
  run:
    shell: bash

env:
  EVALUATION_RELEASE: ${{ inputs.evaluation_release }}
  CANDIDATE_REVISION: ${{ inputs.candidate_revision }}
  VERIFIER_CODE_COMMIT: ${{ inputs.verifier_code_commit }}

jobs:
  prepare:
    name: Try the candidate and sign
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 90
    outputs:
      error_code: ${{ steps.prepare.outputs.error_code }}
    permissions:
      contents: write # to see and complete the draft
      attestations: read # to check GitHub's attestation of the release
      id-token: write # to prove the branch and the environment, to lexops and to Azure
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      <<setup>>
      <<azure_cli>>
      - name: Prepare
        id: prepare
        <<working_directory>>
        env:
          <<tokens>>
          <<azure_login>>
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          <<blobs>>
          <<key>>
        run: exec lexops publish evaluation --phase prepare

  # Only this job sees the administration token, and no code of any repository runs in it.
  immutability:
    name: Require immutable releases
    needs: prepare
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 2
    steps:
      - name: Read the setting
        env:
          TOKEN: <<administration_token>>
        run: |
          setting=$(curl --silent --show-error --retry 5 --header @- \
            "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/immutable-releases" <<<"Authorization: Bearer $TOKEN")
          if ! grep -Eq '"enabled": *true' <<<"$setting"; then
            echo '::error::Immutable releases are off, or the token may not read that setting'
            exit 1
          fi

  publish:
    name: Publish
    needs: immutability
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 30
    permissions:
      contents: write # to publish the draft
      attestations: read # to check GitHub's attestation of the release
      id-token: write # to prove the branch and the environment, to lexops and to Azure
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Publish
        <<working_directory>>
        env:
          <<tokens>>
          <<azure_login>>
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          <<blobs>>
        run: exec lexops publish evaluation --phase publish --assume-immutable

  verify:
    name: Verify what is public
    needs: publish
    # A job that died may have sent the patch.
    if: always() && needs.publish.result != 'skipped'
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 30
    permissions:
      contents: read # to read the release
      attestations: read # to check GitHub's attestation of the release
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Verify
        <<working_directory>>
        env:
          <<tokens>>
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          <<blobs>>
        run: exec lexops publish evaluation --phase verify

  # `prepare` stops the candidate itself, unless it is killed outright. With no draft, the
  # revision was never this run's.
  deactivate:
    name: Stop the candidate
    needs: prepare
    if: always() && needs.prepare.result != 'success' && needs.prepare.outputs.error_code != 'DRAFT_MISSING' && needs.prepare.outputs.error_code != 'USAGE'
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 30
    permissions:
      contents: read # to check this repository out
      id-token: write # to log in to Azure
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Deactivate
        <<working_directory>>
        env:
          <<azure_login>>
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          <<blobs>>
        run: exec lexops deploy deactivate
