# Sourced by the other scripts: makes .venv if it is missing, and installs the package into it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".${EXTRAS:-}"
PATH="$PWD/.venv/bin:$PATH"
