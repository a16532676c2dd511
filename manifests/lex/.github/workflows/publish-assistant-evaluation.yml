# Generated from lexops.toml. Change that, and run `lexops workflows write`.
name: "publish-assistant-evaluation"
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
  group: "revisions-ca-lex-web"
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
    runs-on: "ubuntu-latest"
    environment: "production"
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
      - name: Find lexops
        run: |
          if ! command -v lexops; then
            echo '::error::Set workflows.install in lexops.toml, and run: lexops workflows write'
            exit 2
          fi
      - uses: actions/setup-dotnet@26b0ec14cb23fa6904739307f278c14f94c95bf1
        with:
          "dotnet-version": "10.0.x"
      - uses: actions/setup-node@53b83947a5a98c8d113130e565377fae1a50d02f
        with:
          "node-version": "24"
          "package-manager-cache": "false"
      - uses: azure/login@a457da9ea143d694b1b9c7c869ebb04ebe844ef5 # v2.3.0
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          environment: AzureCloud
          audience: "api://AzureADTokenExchange"
      - name: Get the hooks' token while the login's assertion lasts
        env:
          SCOPE: "https://management.azure.com/.default"
        run: az account get-access-token --scope "$SCOPE" --output none
      - name: Prepare
        id: prepare
        env:
          GH_TOKEN: ${{ github.token }}
          LEXOPS_AZURE_LOGIN: oidc
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
          AZURE_KEY_VAULT: ${{ vars.AZURE_KEY_VAULT }}
          AZURE_KEY_NAME: ${{ vars.AZURE_KEY_NAME }}
        run: exec lexops publish evaluation --phase prepare

  # Only this job sees the administration token, and no code of any repository runs in it.
  immutability:
    name: Require immutable releases
    needs: prepare
    runs-on: "ubuntu-latest"
    environment: "production"
    timeout-minutes: 2
    steps:
      - name: Read the setting
        env:
          TOKEN: ${{ secrets.LEX_OPS_TOKEN }}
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
    runs-on: "ubuntu-latest"
    environment: "production"
    timeout-minutes: 30
    permissions:
      contents: write # to publish the draft
      attestations: read # to check GitHub's attestation of the release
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
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          LEXOPS_AZURE_LOGIN: oidc
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
        run: exec lexops publish evaluation --phase publish --assume-immutable

  verify:
    name: Verify what is public
    needs: publish
    # A job that died may have sent the patch.
    if: always() && needs.publish.result != 'skipped'
    runs-on: "ubuntu-latest"
    environment: "production"
    timeout-minutes: 30
    permissions:
      contents: read # to read the release
      attestations: read # to check GitHub's attestation of the release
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
      - name: Verify
        env:
          GH_TOKEN: ${{ github.token }}
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
        run: exec lexops publish evaluation --phase verify

  # `prepare` stops the candidate itself, unless it is killed outright. With no draft, the
  # revision was never this run's.
  deactivate:
    name: Stop the candidate
    needs: prepare
    if: always() && needs.prepare.result != 'success' && needs.prepare.outputs.error_code != 'DRAFT_MISSING' && needs.prepare.outputs.error_code != 'USAGE'
    runs-on: "ubuntu-latest"
    environment: "production"
    timeout-minutes: 30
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
      - name: Deactivate
        env:
          LEXOPS_AZURE_LOGIN: oidc
          AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
          AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
          AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
          AZURE_INDEX_STORAGE_ACCOUNT: ${{ vars.AZURE_INDEX_STORAGE_ACCOUNT }}
        run: exec lexops deploy deactivate
