# Answers an editor's questions about the unfinished code in _cell_code, without running any of it.
# Each function is called in a subshell.

_cell_is_complete() {
    local message flags=()
    ! builtin shopt -q extglob || flags=(-O extglob)
    message=$(LC_ALL=C "$BASH" "${flags[@]}" -n 2>&1 <<<"$_cell_code")
    local status=$? open='unexpected end of file|unexpected EOF|delimited by end-of-file'
    local continued='(^|[^\])(\\\\)*\\$'
    # A second line of the message would quote the code.
    if [[ ${message%%$'\n'*} =~ $open || ($status == 0 && $_cell_code =~ $continued) ]]; then
        builtin echo incomplete
    elif ((status == 0)); then
        builtin echo complete
    else
        builtin echo invalid
    fi
}

# The files whose names begin with a word, written as the word was: quoted, or with backslashes.
_cell_files() {
    local word=$1 quote=$2 start=$1 home= name
    if [[ ! $quote ]]; then
        [[ $word != '~/'* ]] || home=$HOME word=${word:1}
        IFS= builtin read start <<<"$word"
    fi
    builtin set +o noglob
    builtin shopt -s nullglob
    builtin shopt -u failglob
    for name in "$home$start"*; do
        [[ $name != *$'\n'* ]] || builtin continue
        [[ ! -d $name ]] || name+=/
        if [[ $quote ]]; then
            builtin printf '%s\n' "$name"
        else
            builtin printf '%s%q\n' "${home:+"~"}" "${name#"$home"}"
        fi
    done
}

_cell_complete() {
    local line=${_cell_code##*$'\n'} typed names
    local variable='\$\{?([A-Za-z_][A-Za-z0-9_]*)?$'
    local quoted=$'^([^\'"\\]|\\\\.|\'[^\']*\'|"[^"]*")*[\'"]([^\'"]*)$'
    local word=$'([^[:space:];|&<>()=`\'"\\]|\\\\.)*$'
    local command='(^|[;|&(`!{]|(^|[[:space:];])(if|then|elif|else|while|until|do|time|sudo) ) *$'
    if [[ $line =~ $variable ]]; then
        typed=${BASH_REMATCH[1]-}
        names=$(builtin compgen -v -X '_cell_*' -- "$typed")
    elif [[ $line =~ $quoted ]]; then
        typed=${BASH_REMATCH[2]}
        names=$(_cell_files "$typed" yes)
    elif [[ $line =~ $word ]]; then
        typed=${BASH_REMATCH[0]}
        if [[ $typed != *[/\$]* && ${line%"$typed"} =~ $command ]]; then
            # To list every command would take a look at each file on PATH.
            [[ ! $typed ]] ||
                names=$(builtin compgen -c -X '_cell_*' -- "$typed" | LC_ALL=C command -p sort -u)
        else
            names=$(_cell_files "$typed" '')
        fi
    fi
    builtin printf '%s\n' "${typed-}" "${names-}"
}
