# Runs Bash cells, speaking drivers/protocol.h.

set +o history
unset HISTFILE MAILCHECK TMOUT PS1
# Out of the way of the low descriptors, which scripts use.
exec 250<&3 251>&4 252>&5 254<&6 3<&- 4>&- 5>&- 6<&-
source "${BASH_SOURCE%/*}/editing.bash"
source "${BASH_SOURCE%/*}/input.bash"

_cell_status= # of the cell that has yet to be reported
_cell_is_leaving=
declare -A _cell_old_values
_cell_variables=()

_cell_set_variables() {
    local _cell_name _cell_value _cell_left=$1
    while ((_cell_left-- > 0)); do
        IFS= builtin read -r -d '' -u 250 _cell_name
        IFS= builtin read -r -d '' -u 250 _cell_value
        if [[ ! $_cell_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]]; then
            builtin echo "bash: $_cell_name cannot be the name of a variable" >&252
            continue
        fi
        [[ ! -v $_cell_name ]] || _cell_old_values[$_cell_name]=${!_cell_name}
        _cell_variables+=("$_cell_name")
        builtin export "$_cell_name=$_cell_value" 2>&252
    done
}

_cell_restore_variables() {
    local _cell_name
    for _cell_name in "${_cell_variables[@]}"; do
        if [[ -v _cell_old_values[$_cell_name] ]]; then
            builtin export "$_cell_name=${_cell_old_values[$_cell_name]}"
        else
            builtin unset -v "$_cell_name"
        fi
    done
    _cell_variables=()
    _cell_old_values=()
}

_cell_report() {
    case $_cell_status in
    '') ;;
    0) builtin printf 'done\0' ;;
    interrupted) builtin printf 'interrupted\0' ;;
    *) builtin printf '%s\0' error ExitError "exit status $_cell_status" '' ;;
    esac >&251
    _cell_status=
}

# Answers questions until a cell comes.
_cell_await() {
    local _cell_kind _cell_count _cell_is_attended=
    while :; do
        IFS= builtin read -r -d '' -u 250 _cell_kind || builtin exit 0
        IFS= builtin read -r -d '' -u 250 _cell_count
        _cell_set_variables "$_cell_count"
        IFS= builtin read -r -d '' -u 250 _cell_code
        case $_cell_kind in
        attended) _cell_is_attended=yes ;;
        complete | is_complete) builtin printf 'answer\0%s\0' "$("_cell_$_cell_kind")" >&251 ;;
        *) builtin break ;;
        esac
    done
    _cell_provide_read "$_cell_is_attended"
}

# Ends the cell before, if there was one, and waits for the next.
_cell_begin() {
    builtin trap '' INT
    # SIGINT can leave the trap for SIGURG pending, which would cut every later `wait` short.
    [[ ! $_cell_is_leaving ]] || builtin kill -URG $$
    builtin trap '' URG
    builtin trap - DEBUG
    builtin shopt -u extdebug
    builtin set +o errexit -o errtrace
    _cell_restore_variables
    _cell_report
    _cell_await
    _cell_status=1 _cell_is_leaving=
    # Bash forgets a SIGINT that the running command handles, but not the SIGURG before it.
    builtin trap '{ _cell_leave interrupted; } 2>/dev/null' INT URG
    builtin printf 'running\0' >&251
}

# Leaves the cell from any depth, with this status: a debugger's trap that gives 2 makes a `return`
# of the next command. Bash's own way out on SIGINT damages the shell if a second signal meets it.
_cell_leave() {
    [[ ! $_cell_is_leaving ]] || builtin return 0
    _cell_status=$1 _cell_is_leaving=yes
    builtin set +o errexit
    builtin shopt -s extdebug
    builtin trap '{ _cell_unwind; } 2>/dev/null' DEBUG
}

_cell_unwind() {
    [[ ${BASH_SOURCE[-1]} != /dev/fd/253 ]] || builtin return 2
}

# `exit` and `set -e` end the cell, and the shell lives on. In a subshell they are themselves.
exit() {
    local _cell_exit_status=${1-$?}
    ((BASHPID == $$)) || builtin exit "$_cell_exit_status"
    _cell_leave "$_cell_exit_status"
} 2>/dev/null

_cell_on_failure() {
    [[ $- != *e* || $BASHPID != "$$" ]] || _cell_leave "$1"
}
trap '{ _cell_on_failure $?; } 2>/dev/null' ERR

_cell_end() {
    [[ $_cell_is_leaving ]] || _cell_status=$1
}

# The loop is the prompt command, so that it starts again whenever the shell gives up and goes back
# to its prompt, as it is made to after a stray `break`. In a function, `declare` would make locals.
readonly PROMPT_COMMAND='while :; do
    _cell_begin
    builtin source /dev/fd/253 253<<<"$_cell_code" 2>&252
    _cell_end $?
done
builtin trap - INT
builtin kill -INT $$
:'
