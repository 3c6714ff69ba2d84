#!/bin/bash
# usage: install.sh EXTRAS
# `ray up` runs this on every node. It installs the wheel that came with it into ./venv.
set -euo pipefail
cd "$(dirname "$0")"

# shellcheck disable=SC2012  # wheels of earlier launches stay here, and ls can sort by time
wheel=$(ls -t dist/cadsearch-*.whl | head -n 1)

[ -x venv/bin/pip ] || python3 -m venv venv
venv/bin/pip install --quiet --constraint constraints.txt "./${wheel}[$1]"
# pip keeps what it has when a rebuilt wheel carries the same version.
venv/bin/pip install --quiet --force-reinstall --no-deps "./$wheel"

# The launcher's shells, and yours, find ray and its TLS settings through ~/.bashrc.
for line in ". $PWD/venv/bin/activate" "[ ! -f $PWD/tls/settings ] || . $PWD/tls/settings"; do
    grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
done
