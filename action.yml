name: Install lexops
description: Puts lexops on the PATH, built from this action's own commit or taken from a release

inputs:
  release:
    description: The tag of a release to download the program from. Without it, it is built, which takes minutes
    default: ""
  sha256:
    description: Required with `release`. The digest of that release's program for this runner, from its SHA256SUMS
    default: ""

runs:
  using: composite
  steps:
    - shell: bash
      env:
        RELEASE: ${{ inputs.release }}
        SHA256: ${{ inputs.sha256 }}
        REPOSITORY: ${{ github.action_repository }}
      run: bash "$GITHUB_ACTION_PATH/scripts/install-on-runner"
