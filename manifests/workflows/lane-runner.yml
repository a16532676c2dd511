<<header>>
name: <<name>>

# Never on a pull request's events: these jobs run on people's own machines, with their logins.
on:
  schedule:
    - cron: "*/15 * * * *"
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
