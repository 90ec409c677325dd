# E2B's wait_for_port, wait_for_url and wait_for_process call programs that slim images lack. Where
# one is missing, this answers exactly those calls, with Bash alone.

# ss -Htuln sport = :PORT
stand_in_for_ss() {
    local wanted table address state
    printf -v wanted %04X "$1"
    for table in /proc/net/{tcp,tcp6,udp,udp6}; do
        [[ -r $table ]] || continue
        while read -r _ address _ state _; do
            [[ $address == *:$wanted && ${table##*/}$state == @(tcp*0A|udp*07) ]] && echo "$address"
        done <"$table"
    done
    return 0
}

# curl -s -o /dev/null -w %{http_code} http://HOST:PORT/PATH
stand_in_for_curl() {
    local status=000 server
    if exec {server}<>"/dev/tcp/$1/$2"; then
        printf 'GET %s HTTP/1.0\r\nHost: %s\r\n\r\n' "$3" "$1:$2" >&"$server"
        read -r -t 10 -u "$server" _ status _
    fi 2>/dev/null
    printf %s "${status%$'\r'}"
}

# pgrep PATTERN
stand_in_for_pgrep() {
    local process name status=1
    for process in /proc/[0-9]*; do
        read -r name <"$process/comm" && [[ $name =~ $1 ]] && echo "${process##*/}" && status=0
    done 2>/dev/null
    return "$status"
}

command_not_found_handle() {
    local port='^ss -Htuln sport = :([1-9][0-9]*)$'
    local url='^curl -s -o /dev/null -w %\{http_code\} http://([^/: ]+)(:([0-9]+))?(/[^ ]*)?$'
    if [[ $* =~ $port ]]; then
        stand_in_for_ss "${BASH_REMATCH[1]}"
    elif [[ $* =~ $url ]]; then
        stand_in_for_curl "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]:-80}" "${BASH_REMATCH[4]:-/}"
    elif [[ $1 == pgrep && $# == 2 && $2 != -* ]]; then
        stand_in_for_pgrep "$2"
    else
        echo "$1: command not found" >&2
        return 127
    fi
}
