#!/usr/bin/env bats
# What all commands share: help, version, suggestions, NO_COLOR and completions.
load support/common

commands() {
    heapsip --help | sed -n '/^Commands:/,/^$/s/^  \([^ ]*\).*/\1/p'
}

# on_terminal COMMAND_LINE
on_terminal() {
    TERM=xterm script --quiet --return --command "$1" /dev/null </dev/null
}

# bash_completes WORD...: the choices for the last word.
bash_completes() {
    # shellcheck source=../packaging/completion.bash
    source "$ROOT/packaging/completion.bash"
    COMP_WORDS=(heapsip "$@")
    COMP_CWORD=$#
    _heapsip
    echo "${COMPREPLY[*]}"
}

# zsh_completes LINE...: what each line has become after a Tab in a real zsh.
zsh_completes() {
    mkdir -p functions
    cp "$ROOT/packaging/completion.zsh" functions/_heapsip
    cat >.zshrc <<'END'
fpath=($PWD/functions $fpath)
autoload -U compinit && compinit -u -D
bindkey -e
show() { print -r -- ${BUFFER% } >>completed; BUFFER= }
zle -N show && bindkey '^T' show
END
    ZDOTDIR=$PWD timeout 120 zsh -fs "$@" <<'END'
zmodload zsh/zpty
zpty shell "TERM=xterm PS1='rea''dy>' zsh -di"
zpty -r shell screen '*ready>*'
for line; do zpty -wn shell "$line"$'\t\x14'; done
zpty -w shell exit
zpty -r shell >/dev/null
END
    paste -sd, completed
}

@test "--version names the release, and the help starts with what a new user needs" {
    [[ $(heapsip --version) == "heapsip $(sed -n 's/^VERSION := //p' "$ROOT/Makefile")" ]]
    [[ $(commands | head -n 3 | xargs) == "run top leaks" ]]
    for command in $(commands); do
        [[ $(heapsip help "$command") == *"heapsip $command"*Example* ]]
    done
    run -2 heapsip
}

@test "a mistyped command or option gets a suggestion, and a stranger none" {
    while read -r meant words; do
        read -ra arguments <<<"$words"
        run -2 heapsip "${arguments[@]}"
        [[ $output == *"did you mean"?("\`"| | \`)"$meant"?(\`)"?" ]]
    done <<'END'
flamegraph flamgraph
flamegraph flame
leaks leak
top tpo
run RUN
--version --verison
--sample-bytes run --sample-byte 1 -- true
--sample-bytes run --sample=1 -- true
--focus top --fokus x out
--json top -json out
END
    run -2 heapsip /bin/true
    [[ $output == *"heapsip run -- /bin/true"* ]]
    run -2 heapsip xyzzy
    [[ $output != *"did you mean"* ]]
    run -2 heapsip top --xyzzy out
    [[ $output != *"did you mean"* && $output == *"heapsip top --help"* ]]
}

@test "a switch with a value is refused, and not taken for on" {
    for word in --small-objects=off --exec=0 --quiet=no; do
        run -2 heapsip run --ledgers ledgers "$word" -- touch started
        [[ $output == "heapsip: ${word%=*} takes no value" && ! -e started ]]
    done
    run -2 heapsip leaks out --fail=false
    [[ $(heapsip run --ledgers ledgers --quiet echo --quiet=no) == --quiet=no ]]
}

@test "style is for terminals only, and NO_COLOR turns it off" {
    style=$'\e\\[[0-9;]*m'
    [[ $(NO_COLOR='' on_terminal 'heapsip --help') =~ $style ]]
    [[ ! $(NO_COLOR='' heapsip --help) =~ $style ]]
    NO_COLOR=1 run -0 on_terminal "heapsip --help && heapsip run --ledgers ledgers -- '$PROGRAMS/staged_heap' hold=16 &&
        heapsip top heapsip-out && heapsip leaks heapsip-out && heapsip diff heapsip-out heapsip-out"
    [[ $output == *hold_blocks* && ! $output =~ $style ]]
}

@test "bash completes commands and options" {
    [[ $(bash_completes '') == "$(commands | xargs) --help --version" ]]
    [[ $(bash_completes fl) == flamegraph ]]
    [[ $(bash_completes run --sam) == --sample-bytes ]]
    [[ $(bash_completes top --ou) == --output ]]
    [[ $(bash_completes run -- heapsi) == heapsip* ]]
    [[ -z $(bash_completes run -- ls --sam) && -z $(bash_completes top fil) ]]
}

@test "zsh completes commands, options, values and files" {
    touch profile.pb.gz
    run -0 zsh_completes 'heapsip fl' 'heapsip run --sam' 'heapsip run --collector no' 'heapsip top --json pro' \
        'heapsip run --quiet -- heapsip lea'
    [[ $output == 'heapsip flamegraph,heapsip run --sample-bytes=,heapsip run --collector none,heapsip top --json profile.pb.gz,heapsip run --quiet -- heapsip leaks' ]]
}
