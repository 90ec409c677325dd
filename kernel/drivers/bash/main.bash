# Runs Bash cells, speaking drivers/protocol.h. The loop is the prompt command, so that it starts
# again whenever a cell is cut short and the shell goes back to its prompt.

set +o history -o errtrace
unset HISTFILE MAILCHECK TMOUT PS1
# Out of the way of the low descriptors, which scripts use.
exec 250<&3 251>&4 252>&5 3<&- 4>&- 5>&-

_cell_status=       # empty between cells, and "interrupted" until a running cell has another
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

# Ends the cell before, if there was one, and waits for the next.
_cell_begin() {
    builtin trap '' INT
    builtin set +e
    _cell_restore_variables
    _cell_report
    local _cell_count
    IFS= builtin read -r -d '' -u 250 _cell_count || builtin exit 0
    IFS= builtin read -r -d '' -u 250 _cell_count
    _cell_set_variables "$_cell_count"
    IFS= builtin read -r -d '' -u 250 _cell_code
    _cell_status=interrupted
    # With no trap, the cell would go on after a command that handles the signal itself.
    builtin trap '_cell_leave interrupted' INT
    builtin printf 'running\0' >&251
}

# Leaves the cell from any depth, with this status.
_cell_leave() {
    _cell_status=$1
    builtin trap - INT
    builtin kill -INT $$
    while :; do :; done
} 2>/dev/null

# `exit` and `set -e` end the cell, and the shell lives on. In a subshell they are themselves.
exit() {
    local _cell_exit_status=${1-$?}
    ((BASHPID == $$)) || builtin exit "$_cell_exit_status"
    _cell_leave "$_cell_exit_status"
}
trap '{ _cell_failure=$?; [[ $- != *e* || $BASHPID != "$$" ]] || { set +e; _cell_leave $_cell_failure; }; } 2>/dev/null' ERR

# At the top level and not in a function, where `declare` would make locals.
readonly PROMPT_COMMAND='while :; do
    _cell_begin
    builtin source /dev/fd/253 253<<<"$_cell_code" 2>&252 250<&- 251>&- 252>&-
    _cell_status=$?
done
_cell_leave 0'
