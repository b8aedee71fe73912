name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Linux on x86-64
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint docs test
      - run: make gpu-report DEVICE=stand-in

  cpu:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Linux on Arm, runner: ubuntu-24.04-arm }
          - { name: Windows on x86-64, runner: windows-2025 }
          # llvmlite has no wheel for macOS on x86-64.
          - { name: macOS on Arm, runner: macos-15 }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          python -m pip install "pip>=25.1"
          python -m pip install -e ".[onnx,video,heif]" --group demo pycocotools pytest pytest-xdist
      - run: lanewise info
      - name: Test
        run: >-
          python -m pytest -q -n auto --ignore-glob "*/test_cuda*.py"
          tests/{system,contract,codegen,lang,authoring,harness,stages,ops,runtime,vision,processors,media,models,cli,export}
