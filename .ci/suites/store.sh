#!/usr/bin/env bash
# The store through kills, a failing disk and another process's lock.
set -euo pipefail
python tests/crashes.py
