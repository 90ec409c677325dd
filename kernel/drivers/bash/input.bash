# Lets `read` ask a Jupyter client for its line, where it would have found standard input empty.

_cell_has_read=

# `read` is the plain builtin in every cell that has nobody to ask.
_cell_provide_read() {
    [[ $1 != "$_cell_has_read" ]] || builtin return 0
    _cell_has_read=$1
    if [[ ! $1 ]]; then
        builtin unset -f read
        builtin return 0
    fi
    read() {
        local _cell_line
        if { [[ /dev/stdin -ef /dev/null ]] && _cell_ask "$@"; } 2>/dev/null; then
            builtin read "$@" <<<"$_cell_line"
        else
            builtin read "$@"
        fi
    }
}

# Takes the arguments of `read`, and sets _cell_line if it succeeds.
_cell_ask() {
    local OPTIND=1 OPTARG option prompt= kind=plain token=$BASHPID-${EPOCHREALTIME-$RANDOM}
    while builtin getopts :ersa:d:i:n:N:p:t:u: option; do
        case $option in
        p) prompt=$OPTARG ;;
        s) kind=password ;;
        t) builtin return 1 ;;
        u) [[ $OPTARG == 0 ]] || builtin return 1 ;;
        [:?]) builtin return 1 ;;
        esac
    done
    builtin printf '%s\0' input "$token" "$kind" "$prompt" >&251
    until [[ ${_cell_line-} == "$token"[=.!]* ]]; do
        IFS= builtin read -r -d '' -u 254 _cell_line || builtin return 1
    done
    [[ $_cell_line == "$token="* ]] && _cell_line=${_cell_line#"$token="}
}
