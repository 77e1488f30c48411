#!/bin/bash
# Installs, upgrades or removes the station-agent service. docs/install.md describes each step.
set -euo pipefail
umask 022
unset PYTHONPATH PYTHONHOME # or another copy of the project could answer for a release, and hide a change of schema

usage() {
    cat <<'END'
Usage: sudo ./install.sh [OPTIONS]

Install station-agent as a service and start it, or upgrade it. Data and configuration are kept.

  --id ID                The station's name in topics.      These three go into the
  --timezone ZONE        Default: this computer's.          configuration, if there
  --broker URL           Default: mqtt://127.0.0.1:1883.    is none yet.
  --wheels FOLDER        Install without a network, from a folder that make-wheels.sh wrote.
  --python PATH          Default: /usr/bin/python3.
  --without-onnxruntime  Run models on NumPy alone. The default on a 32-bit system.
  --uninstall            Remove the program and the service. Data and configuration stay.
  --root FOLDER          A trial: put every file under FOLDER, and start nothing.

Example:
  sudo systemd/install.sh --id spring-01 --timezone Asia/Shanghai
END
}

say() { printf '%s\n' "$*" >&2 || true; } # the terminal may have gone
fail() { say "install.sh: $*"; exit 1; }
refuse() { say "install.sh: $*"; exit 2; }

read_options() {
    here=$(dirname "$(realpath "$0")")
    root='' wheels='' python=/usr/bin/python3 action=install_or_upgrade onnxruntime=yes settings=()
    [[ $(getconf LONG_BIT) == 64 ]] || onnxruntime=no
    [[ -f $here/../pyproject.toml && -d $here/../station_agent ]] || wheels=$here
    while (($#)); do
        case $1 in
        --id=* | --timezone=* | --broker=* | --wheels=* | --python=* | --root=*)
            set -- "${1%%=*}" "${1#*=}" "${@:2}"
            continue ;;
        --id | --timezone | --broker | --wheels | --python | --root)
            [[ -n ${2-} ]] || refuse "$1 needs a value. See --help."
            case $1 in
            --wheels) wheels=$(realpath -m -- "$2") ;;
            --python) python=$(realpath -ms -- "$(command -v -- "$2" || printf %s "$2")") ;;
            --root) root=$(realpath -m -- "$2") && root=${root%/} ;;
            *) settings+=("$1" "$2") ;;
            esac
            shift ;;
        --without-onnxruntime) onnxruntime=no ;;
        --uninstall) action=uninstall ;;
        -h | --help) usage && exit ;;
        *) refuse "there is no option $1. See --help." ;;
        esac
        shift
    done
    program=$root/opt/station-agent
    config=$root/etc/station-agent/station.toml
    data=$root/var/lib/station-agent
    unit=$root/etc/systemd/system/station-agent.service
    journal_limit=$root/etc/systemd/journald.conf.d/10-station-agent.conf
    users=$root/etc/sysusers.d/station-agent.conf
    command_link=$root/usr/local/bin/station-agent
}

# Under --root this machine's systemd is left alone.
control() {
    [[ -n $root ]] || systemctl "$@"
}

as_agent() {
    setpriv --reuid "$uid" --regid "$gid" --clear-groups --reset-env "$@"
}

lock() {
    mkdir -p "$program"
    exec 9<"$program"
    flock --nonblock 9 || fail "another installation is under way."
}

find_package() {
    if [[ -z $wheels ]]; then
        package=$(realpath "$here/..")
        pip_options=(--prefer-binary)
        return
    fi
    local found=("$wheels"/station_agent-*.whl)
    [[ ${#found[@]} == 1 && -f ${found[0]} ]] ||
        refuse "$wheels must hold exactly one station_agent wheel. make-wheels.sh writes such a folder."
    package=${found[0]}
    pip_options=(--no-index --find-links "$wheels")
}

prepare_python() {
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        refuse "$python is not Python 3.11 or newer. Use Debian 12 or later, or name another with --python."
    local wanted=()
    "$python" -c 'import ensurepip' 2>/dev/null || wanted+=(python3-venv)
    # The NumPy that Raspberry Pi OS offers for 32-bit ARM does not bring its own.
    if [[ $(dpkg --print-architecture 2>/dev/null) == armhf && $(ldconfig -p) != *libopenblas.so.0* ]]; then
        wanted+=(libopenblas0)
    fi
    ((${#wanted[@]})) || return 0
    [[ -z $root$wheels ]] || refuse "first install Debian's ${wanted[*]}."
    say "Installing ${wanted[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${wanted[@]}"
}

make_user_and_folders() {
    install -D -m 644 "$here/sysusers.conf" "$users"
    SYSTEMD_LOG_LEVEL=warning systemd-sysusers ${root:+--root "$root"} "$users"
    IFS=: read -r _ _ uid gid _ < <(grep '^station-agent:' "$root/etc/passwd")
    # Set-group-id: a password or key put here is readable by the service, and by no other user.
    install -d -m 2750 -o 0 -g "$gid" "${config%/*}"
    mkdir -p "${data%/*}"
    [[ -d $data ]] || install -d -m 750 -o "$uid" -g "$gid" "$data"
}

# The service cannot write bytecode, so that is done now. A slow board is spared what is never imported.
compile_release() {
    local unused='site-packages/(.*/tests|numpy/f2py|pygments/lexers|onnxruntime/(quantization|tools|transformers))/'
    "$release/bin/python" -m compileall -q -x "$unused" "$release/lib" >&2 || say "Some files could not be compiled."
}

build_release() {
    say "Installing into $release"
    chmod 755 "$release"
    "$python" -m venv "$release"
    local pip=("$release/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir
        --no-warn-conflicts --no-compile "${pip_options[@]}")
    "${pip[@]}" --no-deps "$package" || fail "pip could not install $package."
    # Listed here, because a 64-bit kernel under a 32-bit system makes pip look for an onnxruntime that does not exist.
    "$release/bin/python" - "$onnxruntime" >"$release/requirements.txt" <<'END'
import sys
from importlib.metadata import requires

for line in requires("station-agent"):
    if "extra ==" not in line and (sys.argv[1] == "yes" or not line.startswith("onnxruntime")):
        print(line)
END
    "${pip[@]}" --requirement "$release/requirements.txt" ||
        fail "pip could not install the dependencies.${wheels:+ Are the wheels for $(uname -m) and $("$python" -V)?}"
    compile_release
    install -m 644 "$here/station-agent.service" "$release/"
    as_agent "$release/bin/python" -c 'import cryptography.x509, numpy, python_calamine, station_agent.daemon.loop' ||
        fail "the user station-agent cannot run the new release. Its Python must lie outside /root and /home."
}

write_config() {
    if [[ -e $config ]]; then
        ((${#settings[@]} == 0)) || say "$config is kept as it is, so ${settings[*]} had no effect."
    else
        local complaint
        complaint=$("$release/bin/station-agent" init -c "$config" --data-dir "$data" "${settings[@]}" 2>&1) ||
            refuse "$complaint"
        chmod 640 "$config"
    fi
    chgrp -hR "$gid" "${config%/*}/"
}

# A running agent holds its configuration in memory. If the file is broken, no release would start again after a stop.
# Not `station-agent check`: that wants the passwords in the service's environment, and does not tell the data folder.
check_config() {
    data_dir=$(as_agent "$release/bin/python" - "$config" <<'END'
import sys
from pathlib import Path

from station_agent.commands.preflight import check_files
from station_agent.config.load import load_config
from station_agent.errors import StationError

try:
    config = load_config(Path(sys.argv[1]))
    brokers = [config.mqtt, *(source.broker for source in config.sources.values())]
    if not any(broker and broker.password_env for broker in brokers):  # only the service has those variables
        check_files(config)
except StationError as error:
    sys.exit(str(error))
print(config.station.data_dir)
END
    ) || refuse "the new release cannot use the configuration. Mend it, and run this again."
    service_can_write "$data_dir" ||
        refuse "$config: the service cannot write to $data_dir. Set data_dir = \"$data\", or add ReadWritePaths=."
}

service_can_write() {
    local folder
    while read -r folder; do
        folder=${folder#[-+]}
        [[ $1/ != "${folder%/}"/* ]] || return 0
    done < <(
        echo "$data"
        sed -nE 's/^ *(ReadWritePaths|BindPaths) *=//p' "$unit.d"/*.conf 2>/dev/null | tr : ' ' | xargs -rn 1
    )
    return 1
}

schema_of() {
    "$1/bin/python" -c 'from station_agent.store.schema import VERSION; print(VERSION)' 2>/dev/null || true
}

# The release before would refuse a database that the new one has migrated.
save_database() {
    [[ -n $previous && -f $data_dir/station.db && $(schema_of "$previous") != "$(schema_of "$release")" ]] || return 0
    say "This release changes the database, so a copy is made first"
    local copy=$data_dir/before-upgrade
    as_agent rm -rf "$copy"
    as_agent mkdir "$copy"
    if ! as_agent cp -p "$data_dir"/station.db* "$copy/"; then
        as_agent rm -rf "$copy"
        fail "there is no room for a copy of the database in $data_dir."
    fi
    saved=$copy
}

restore_database() {
    local aside
    aside=$(as_agent mktemp -d "$data_dir/failed-upgrade.XXXX")
    as_agent mv "$data_dir"/station.db* "$aside/"
    as_agent mv "$saved"/* "$data_dir/"
    as_agent rmdir "$saved"
    say "The database is as it was before. The new release's is kept in $aside."
}

activate() {
    install -D -m 644 "$1/station-agent.service" "$unit.new"
    ln -sfn "releases/${1##*/}" "$program/current.new"
    sync -f "$program" "$data_dir" # a power cut must find one whole release or the other
    mv "$unit.new" "$unit"
    mv -T "$program/current.new" "$program/current"
    sync -f "$program" # before the database is migrated, which may be on another disk
    control daemon-reload
}

# READY=1 says that the database is open and the sources are set up. A crash in the first turns shows as another pid.
starts_and_stays_up() {
    local pid
    control start station-agent || return
    pid=$(control show --property MainPID --value station-agent)
    sleep 5
    [[ $pid != 0 && $(control show --property MainPID --value station-agent) == "$pid" ]]
}

# Runs on every way out of an installation that did not finish.
undo() {
    trap '' HUP INT TERM PIPE
    set +e
    if [[ $stage == switching ]]; then
        [[ -n $root ]] || journalctl --unit station-agent --lines 15 --no-pager >&2
        if [[ -z $previous ]]; then
            say "It is installed, and systemd will keep trying. \`sudo station-agent doctor\` looks for the cause."
            return
        fi
        control stop station-agent
        [[ -z $saved ]] || restore_database
        activate "$previous"
        if control start station-agent; then
            say "The release before is running again."
        else
            say "The release before is back, but does not start either. See: journalctl -u station-agent"
        fi
    elif [[ -n $previous ]]; then
        say "The installed release was not touched."
    fi
    rm -rf "$release"
}

register() {
    mkdir -p "${command_link%/*}"
    ln -sfn "$program/current/bin/station-agent" "$command_link"
    systemctl --quiet ${root:+--root "$root"} enable station-agent.service
    if ! cmp -s "$here/journald.conf" "$journal_limit"; then
        install -D -m 644 "$here/journald.conf" "$journal_limit"
        control try-restart systemd-journald
    fi
}

install_or_upgrade() {
    [[ -n $root || -d /run/systemd/system ]] || refuse "systemd is not running here. --root FOLDER makes a trial."
    find_package
    prepare_python
    lock
    make_user_and_folders
    previous=$(realpath -qe "$program/current" || true)
    mkdir -p "$program/releases"
    find "$program/releases" -mindepth 1 -maxdepth 1 ! -name "${previous##*/}" -exec rm -rf {} +
    release=$(mktemp -d "$program/releases/$(date +%Y%m%d)-XXXX")
    stage=building saved=''
    trap undo EXIT
    build_release
    write_config
    check_config

    trap '' HUP PIPE # a dropped ssh link must not leave the station stopped
    stage=switching
    [[ -z $previous ]] || control stop station-agent
    save_database
    activate "$release"
    register
    starts_and_stays_up || fail "the new release did not start, or did not stay up."
    trap - EXIT

    [[ -z $saved ]] || as_agent rm -rf "$saved"
    [[ -z $previous ]] || rm -rf "$previous"
    sync -f "$unit" # the plug is often pulled next, to carry the board to its well
    local state="installed and running"
    [[ -z $root ]] || state="installed under $root"
    cat <<END
station-agent $("$command_link" --version) is $state.
  Describe your sensors in  $config
  Then apply it with        sudo station-agent check && sudo systemctl reload station-agent
  See how it is doing with  sudo station-agent status
END
}

uninstall() {
    lock
    if [[ -e $unit ]]; then
        control stop station-agent
        systemctl --quiet ${root:+--root "$root"} disable station-agent.service
    fi
    rm -rf "$program" "$unit" "$journal_limit" "$users" "$command_link"
    control daemon-reload
    echo "station-agent is removed. Kept: ${config%/*}, $data, and the user station-agent who owns the data."
}

main() {
    read_options "$@"
    ((EUID == 0)) || refuse "run this with sudo."
    cd /
    "$action"
}

main "$@"
