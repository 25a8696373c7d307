# Bash completion for walpost. Commands and flags are read from the program's own --help.

_walpost_command() {
    local word
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        grep -Fx -e "$word" <<<"$1" && return
    done
    return 1
}

_walpost_pipelines() {
    local folder=${WALPOST_CONFIG-} file
    [[ ${COMP_WORDS[*]} =~ \ (-c|--config)\ (=\ )?([^ ]+) ]] && folder=${BASH_REMATCH[3]}
    for file in "$folder"/*.ini; do
        [[ ! -f $file || $file == */common.ini ]] || basename "$file" .ini
    done
}

_walpost() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 commands command help offers
    # Bash splits --flag=value into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    COMPREPLY=()
    [[ $previous != @(-c|--config|--set) ]] || return 0
    if [[ $previous == --pipeline ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$(_walpost_pipelines)" -- "$word")
        return
    fi

    commands=$("$program" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p')
    if ! command=$(_walpost_command "$commands"); then
        offers="$commands --help --version"
    else
        help=$("$program" "$command" --help)
        if [[ $word == -* ]]; then
            offers=$(sed -En 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")
        elif [[ $previous == --* && $help =~ \ "$previous"=([^ ]+) ]]; then
            offers=$(tr '|' '\n' <<<"${BASH_REMATCH[1]}" | grep '^[a-z]')
        elif [[ $previous == dead ]]; then
            offers="list show retry discard"
        elif [[ $previous == events ]]; then
            offers="list show retry cancel"
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
}

complete -o default -F _walpost walpost
