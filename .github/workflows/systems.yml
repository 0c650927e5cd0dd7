# Tests mrigui and builds the self-contained app on each system. actionlint accepts this file, but it has not been run.
name: Systems

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test-and-build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: ubuntu-latest, programs: .venv/bin}
          - {system: windows-latest, programs: .venv/Scripts}
          - {system: macos-latest, programs: .venv/bin}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Qt's libraries and the tests' tools
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes libegl1 libgl1 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 \
            libxcb-shape0 orthanc orthanc-dicomweb dcmtk dicom3tools ismrmrd-tools poppler-utils
      - name: Test
        run: python packaging/start.py test
      - name: Build the app
        run: |
          ${{ matrix.programs }}/python -m pip install pyinstaller
          ${{ matrix.programs }}/python packaging/frozen/build.py
      - name: Start the app
        run: dist/mrigui/mrigui doctor
      - name: Pack the app, with its links and permissions
        run: tar -czf mrigui.tar.gz -C dist .
      - uses: actions/upload-artifact@v5
        with:
          name: mrigui-${{ runner.os }}
          path: mrigui.tar.gz
