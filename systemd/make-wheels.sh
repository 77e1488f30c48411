#!/bin/bash
# Writes a folder from which a station installs without a network.
set -euo pipefail

usage() {
    cat <<'END'
Usage: make-wheels.sh FOLDER [ARCHITECTURE [PYTHON_VERSION]]

Write station-agent, its dependencies and its installer into a new FOLDER.

  ARCHITECTURE    aarch64 or x86_64. Without one, the wheels are for this computer and its /usr/bin/python3.
  PYTHON_VERSION  The station's: 3.11 on Debian 12 (the default), 3.13 on Debian 13.

Example:
  systemd/make-wheels.sh wheels aarch64 3.11
END
}

refuse() { echo "make-wheels.sh: $*" >&2; exit 2; }

case ${1-} in
-h | --help) usage && exit ;;
'' | -*) usage >&2 && exit 2 ;;
esac
folder=$1 architecture=${2-} version=${3-3.11}
here=$(cd "$(dirname "$0")" && pwd)
[[ $architecture =~ ^(aarch64|x86_64|)$ ]] ||
    refuse "wheels can be fetched for aarch64 or x86_64. For another system, run this on one and name only the folder."
[[ ! -e $folder || -z $(ls -A "$folder") ]] || refuse "$folder is not empty. Name a new folder."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=python3
[[ -n $architecture ]] || python=/usr/bin/python3
"$python" -m venv "$scratch/venv"
pip=("$scratch/venv/bin/python" -m pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel --no-deps --wheel-dir "$scratch/wheels" "$here/.."

if [[ -n $architecture ]]; then
    platforms=(--platform "manylinux2014_$architecture")
    for glibc in {17..36}; do # Debian 12 has glibc 2.36
        platforms+=(--platform "manylinux_2_${glibc}_$architecture")
    done
    "${pip[@]}" download --only-binary :all: "${platforms[@]}" --python-version "$version" \
        --dest "$scratch/wheels" "$scratch"/wheels/station_agent-*.whl
else
    # As in install.sh: there is no onnxruntime for a 32-bit system, whatever its kernel says.
    "$python" - "$here/../pyproject.toml" >"$scratch/requirements.txt" <<'END'
import sys
import tomllib

with open(sys.argv[1], "rb") as file:
    for line in tomllib.load(file)["project"]["dependencies"]:
        if sys.maxsize > 2**32 or not line.startswith("onnxruntime"):
            print(line)
END
    "${pip[@]}" wheel --prefer-binary --wheel-dir "$scratch/wheels" --requirement "$scratch/requirements.txt"
fi

mkdir -p "$folder"
cp "$scratch"/wheels/*.whl "$here"/{install.sh,station-agent.service,journald.conf,sysusers.conf} "$folder/"
echo "Wrote $folder. Copy it to the station, and run there: sudo bash $(basename "$folder")/install.sh"
