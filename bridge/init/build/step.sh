# One step of a template's build, in the sandbox that is made for it: bash step.sh KIND ARGUMENT...
#
# Standard output is the build's log. Standard error is the result: the exit status, and then the
# variables that the step sets, as NAME=VALUE, each ended by a NUL.

set -u -o pipefail
exec {result}>&2 2>&1
UPLOAD=/.build-upload
STAGING=/.build-files
# The ready command that E2B's SDKs give a Dockerfile's CMD.
BLIND_WAIT_S=20
variables=()

fail() {
    echo "$1"
    return 1
}

# For the steps that run our commands, which must work whatever the template's variables are.
use_system_tools() {
    PATH=/usr/sbin:/usr/bin:/sbin:/bin
    unset TAR_OPTIONS
}

# A bridge that is not run as root has one user, who owns everything.
give() {
    ((EUID != 0)) || chown -h "$@"
}

# As Docker reads it: a name alone stands for that user's group too.
owner_of() {
    case $1 in
    *:*) echo "$1" ;;
    *[!0-9]*) echo "$1:" ;;
    *) echo "$1:$1" ;;
    esac
}

make_folder() {
    local path=$1 owner=$2
    [[ -d $path ]] ||
        { make_folder "$(dirname -- "$path")" "$owner" && mkdir -p -- "$path" && give "$owner" -- "$path"; }
}

# run COMMAND
step_run() {
    "$BASH" -l -c "$1" {result}>&- || return
    use_system_tools
    # Or `user` could not upgrade or remove the packages that root has installed.
    [[ $EUID != 0 || ${CELLBRIDGE_IMAGE-} ]] ||
        find /opt/venv /opt/node -user root -exec chown -h user:user {} + 2>/dev/null
    return 0
}

# workdir PATH USER
step_workdir() {
    use_system_tools
    make_folder "$1" "$(owner_of "$2")" && variables+=("CELLBRIDGE_WORKDIR=$1")
}

# user NAME, or a number. One that is missing is made.
step_user() {
    use_system_tools
    local name=${1%%:*} options=()
    if ((EUID != 0)); then
        [[ $name == user ]] || echo "This bridge is not run as root, so every step runs as user."
        return 0
    fi
    if ! getent passwd -- "$name" >/dev/null; then
        [[ $name == *[!0-9]* ]] || options=(--uid "$name") name=user$name
        useradd --create-home --shell /bin/bash "${options[@]}" -- "$name" || return
    fi
    name=$(getent passwd -- "$name") && variables+=("CELLBRIDGE_USER=${name%%:*}")
}

# A folder can be entered by whoever may read it.
set_modes() {
    find "$STAGING" -type f -exec chmod "$1" {} + &&
        find "$STAGING" -mindepth 1 -depth -type d \
            -exec chmod "$(printf %o $((8#$1 | (8#$1 & 8#444) >> 2)))" {} +
}

# The archive holds only what matched, so a pattern stands for the folder in which it starts.
find_source() {
    source=$STAGING/$1
    [[ -e $source || -L $source ]] && return
    source=$STAGING/${1%%[*?[{]*}
    source=${source%/*}
    local found
    mapfile -d '' -n 2 found < <(find "$source" -mindepth 1 -print0)
    [[ $1 == *[*?[{]* && ${#found[@]} != 0 ]] || fail "The upload does not hold $1." || return
    [[ ${#found[@]} == 2 || -d $found ]] || source=$found
}

# copy SOURCE DESTINATION OWNER MODE, from the archive UPLOAD.
step_copy() {
    use_system_tools
    local source destination=$2 owner
    owner=$(owner_of "$3")
    mkdir "$STAGING" && tar --no-same-owner -xpf "$UPLOAD" -C "$STAGING" && rm "$UPLOAD" &&
        find_source "$1" && give -R "$owner" "$STAGING" || return
    [[ -z $4 ]] || set_modes "$4" || return
    if [[ -d $source && ! -L $source ]]; then
        [[ -d $destination ]] ||
            { make_folder "$destination" "$owner" && chmod --reference="$source" -- "$destination"; } ||
            return
        tar --numeric-owner -cf - -C "$source" . |
            tar --numeric-owner --keep-directory-symlink --no-overwrite-dir -xpf - -C "$destination"
    else
        [[ $destination == */ || -d $destination ]] && destination+=/${source##*/}
        make_folder "$(dirname -- "$destination")" "$owner" && mv -fT -- "$source" "$destination"
    fi && chmod -R u+rwX "$STAGING" && rm -r "$STAGING"
}

# pull REFERENCE, in a sandbox that borrows the host's programs.
step_pull() {
    /.cellbridge/image/supply pull "$1" {result}>&- &&
        mapfile -d '' variables </.image/root/opt/cellbridge/variables
}

# adopt VARIABLES WORKDIR USER
step_adopt() {
    /.cellbridge/image/adapt adopt "$@" {result}>&- &&
        mapfile -d '' variables </opt/cellbridge/variables
}

# Passes output on for as long as somebody reads it, and then throws it away.
relay_output() {
    use_system_tools
    cat
    exec cat >/dev/null
}

# signs_of PID: words for what a start command has come to, with a space around each. They are the
# TCP ports that listen, but for those that Linux chose, and "ended".
signs_of() {
    local table address state
    signs=" "
    for table in /proc/net/tcp{,6}; do
        while read -r _ address _ state _; do
            [[ $state == 0A ]] && ((16#${address#*:} < 32768)) && signs+="$((16#${address#*:})) "
        done <"$table"
    done 2>/dev/null
    kill -0 "$1" 2>/dev/null || signs+="ended "
}

# await_signs PID: ends once the command is as far as it came in the build, or the time is up.
await_signs() {
    local sign signs
    for sign in $CELLBRIDGE_READY_SIGNS; do
        while signs_of "$1" && [[ $sign != started && $signs != *" $sign "* ]]; do
            ((SECONDS < BLIND_WAIT_S)) || return 0
            command -p sleep 0.02
        done
    done
}

# reap_start_command PID RELAY_PID: gives its exit status. After a failure its last words must
# reach the log first, unless a process that it left behind keeps the relay open.
reap_start_command() {
    local status tries
    wait "$1" && return
    status=$?
    for ((tries = 0; tries < 250; tries++)); do
        kill -0 "$2" 2>/dev/null || break
        command -p sleep 0.02
    done
    return "$status"
}

# start START READY: leaves the first running, and ends once the second succeeds.
step_start() {
    local started= relay relay_input
    if [[ $1 ]]; then
        exec {relay_input}> >(relay_output {result}>&- 2>/dev/null)
        relay=$!
        "$BASH" -l -c "$1" {result}>&- >&"$relay_input" 2>&1 {relay_input}>&- &
        started=$!
        exec {relay_input}>&-
    fi
    local is_blind= signs
    [[ $started && $2 == "sleep $BLIND_WAIT_S" ]] && is_blind=yes
    if [[ $is_blind && ${CELLBRIDGE_READY_SIGNS-} ]]; then
        await_signs "$started"
        return
    fi
    local output previous= pause=0.02
    until output=$("$BASH" -l -c ". ${0%/*}/stand_ins.sh; $2" {result}>&- 2>&1); do
        [[ $output == "$previous" ]] || echo "$output"
        previous=$output
        # Waiting would not help.
        [[ $output != *"command not found"* || $SECONDS -lt 5 ]] ||
            fail "The ready command needs a program that is not installed." || return
        if [[ $started ]] && ! kill -0 "$started" 2>/dev/null; then
            reap_start_command "$started" "$relay" || return
            started=
        fi
        ((SECONDS < 2)) || pause=0.2
        command -p sleep "$pause"
    done
    [[ $is_blind ]] && signs_of "$started" && variables+=("CELLBRIDGE_READY_SIGNS=started$signs")
    [[ -z $started ]] || kill -0 "$started" 2>/dev/null || reap_start_command "$started" "$relay"
}

"step_$1" "${@:2}"
printf '%s\0' "$?" "${variables[@]}" >&"$result"
# After any other ending, init would wait for the processes that the step has left running.
kill -KILL $$
