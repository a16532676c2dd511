# Generated from lexops.toml. Change that, and run `lexops workflows write`.
name: "publish-prebuilt-index"
run-name: Publish the index of ${{ inputs.publisher }}

# `lexops stage upload` prints these inputs, and with --dispatch sends them.
on:
  workflow_dispatch:
    inputs:
      publisher:
        description: Whose index to publish
        required: true
        type: choice
        options: ["lu-legilux", "eu-eurlex"]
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
    runs-on: "ubuntu-latest"
    environment: "production"
    timeout-minutes: 120
    permissions:
      contents: read # to check this repository out
      id-token: write # to prove the branch and the environment, to lexops and to Azure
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
      - name: Publish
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
          GH_TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          LEXOPS_AZURE_LOGIN: oidc
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
          AZURE_KEY_VAULT: ${{ vars.AZURE_KEY_VAULT }}
          AZURE_KEY_NAME: ${{ vars.AZURE_KEY_NAME }}
        run: exec lexops publish index

  # On a runner where no hook has run, it verifies the release from nothing before it deletes.
  cleanup:
    name: Verify again and clean up
    needs: publish
    runs-on: "ubuntu-latest"
    environment: "production"
    timeout-minutes: 60
    permissions:
      contents: read # to check this repository out
      id-token: write # to log in to Azure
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
      - name: Clean up
        env:
          PUBLISHER: ${{ inputs.publisher }}
          QUEUE_COMMIT: ${{ inputs.queue_commit }}
          GH_TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
          LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}
          LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}
          LEXOPS_AZURE_LOGIN: oidc
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
        run: exec lexops cleanup
