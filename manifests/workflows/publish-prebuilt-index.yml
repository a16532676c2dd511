<<header>>
name: <<name>>
run-name: Publish the index of ${{ inputs.publisher }}

# `lexops stage upload` prints these inputs, and with --dispatch sends them.
on:
  workflow_dispatch:
    inputs:
      publisher:
        description: Whose index to publish
        required: true
        type: choice
        options: <<publishers>>
      queue_commit:
        description: The commit of the status branch that holds the ticket
        required: true
        type: string
      index_sha256:
        description: The digest of the index that you built
        required: true
        type: string
      vectors_sha256:
        description: The digest of its vectors
        required: true
        type: string
      workflow_commit:
        description: If given, the commit that this workflow must run at
        type: string
      staging_prefix:
        description: If given, where the pair must be staged
        type: string
      index_etag:
        description: If given, the staged index's ETag
        type: string
      index_size:
        description: If given, the index's size in bytes
        type: string
      vectors_etag:
        description: If given, the staged vectors' ETag
        type: string
      vectors_size:
        description: If given, the vectors' size in bytes
        type: string

permissions: {}

concurrency:
  group: publish-prebuilt-${{ inputs.publisher }}
  cancel-in-progress: false
  queue: max # or a waiting run would be cancelled when the next arrives

defaults:
  run:
    shell: bash

jobs:
  publish:
    name: Check, sign and publish
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 120
    permissions:
      contents: read # to check this repository out
      id-token: write # to prove the branch and the environment, to lexops and to Azure
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      <<setup>>
      - name: Publish
        <<working_directory>>
        env:
          PUBLISHER: ${{ inputs.publisher }}
          QUEUE_COMMIT: ${{ inputs.queue_commit }}
          WORKFLOW_COMMIT: ${{ inputs.workflow_commit }}
          STAGING_PREFIX: ${{ inputs.staging_prefix }}
          EXPECTED_INDEX_SHA256: ${{ inputs.index_sha256 }}
          EXPECTED_INDEX_ETAG: ${{ inputs.index_etag }}
          EXPECTED_INDEX_SIZE: ${{ inputs.index_size }}
          EXPECTED_VECTORS_SHA256: ${{ inputs.vectors_sha256 }}
          EXPECTED_VECTORS_ETAG: ${{ inputs.vectors_etag }}
          EXPECTED_VECTORS_SIZE: ${{ inputs.vectors_size }}
          GH_TOKEN: <<token>>
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          <<login>>
          <<blobs>>
          <<key>>
        run: exec lexops publish index

  # On a runner where no hook has run, it verifies the release from nothing before it deletes.
  cleanup:
    name: Verify again and clean up
    needs: publish
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 60
    permissions:
      contents: read # to check this repository out
      <<blobs_permission>>
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      <<install>>
      - name: Clean up
        <<working_directory>>
        env:
          PUBLISHER: ${{ inputs.publisher }}
          QUEUE_COMMIT: ${{ inputs.queue_commit }}
          GH_TOKEN: <<token>>
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          <<blobs_login>>
          <<blobs>>
        run: exec lexops cleanup
