<<header>>
name: <<name>>
run-name: Publish ${{ inputs.tag }}

# `lexops stage files --dispatch` starts this, with every input filled in.
on:
  workflow_dispatch:
    inputs:
      tag:
        description: The release's tag
        required: true
        type: string
      pin:
        description: The pin that `lexops stage files` printed
        required: true
        type: string
      channel:
        description: The channel, if it is not the usual one for the tag
        required: false
        type: string
      model:
        description: Add model.sig
        type: boolean
        default: false

permissions: {}

# A second run of one tag would only wait for the first, so it need not take a runner meanwhile.
concurrency:
  group: publish-staged-${{ inputs.tag }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  publish:
    name: Check, sign and publish
    runs-on: <<runner>>
    environment: <<environment>>
    timeout-minutes: 360
    permissions:
      <<permissions>>
      <<login_permission>>
    steps:
      # The history shows whether the builder's commit is one of this branch.
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          fetch-depth: 0
      <<install>>
      <<setup>>
      <<unread_setting>>
      - name: Publish, and delete the staged copy
        <<working_directory>>
        env:
          TAG: ${{ inputs.tag }}
          PIN: ${{ inputs.pin }}
          CHANNEL: ${{ inputs.channel }}
          MODEL: ${{ inputs.model }}
          GH_TOKEN: <<token>>
          LEXOPS_ADMIN_TOKEN: <<admin_token>>
          <<login>>
          <<blobs>>
          <<key>>
          # If the project requires approvals, put them in this variable of the environment, and rerun this job.
          LEXOPS_APPROVALS: ${{ vars.LEXOPS_APPROVALS }}
        run: |
          <<flags>>
          asked=("--staged=$PIN")
          if [[ -n $CHANNEL ]]; then asked+=("--channel=$CHANNEL"); fi
          if [[ $MODEL == true ]]; then asked+=(--model); fi
          lexops publish files "${asked[@]}" "--tag=$TAG"<<assume>> "${flags[@]}"
          exec lexops cleanup "--tag=$TAG" "${flags[@]}"
