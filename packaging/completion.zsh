#compdef heapsip
# Completes heapsip's commands and options from its own --help.

local program=${~words[1]} line
local -a choices match mbegin mend

if ((CURRENT == 2)); then
    for line in ${(f)"$($program --help 2>/dev/null | sed -n '/^Commands:/,/^$/p')"}; do
        [[ $line =~ '^  ([^ ]+) +(.*)' ]] && choices+=("$match[1]:$match[2]")
    done
    choices+=('--help:List the commands' '--version:Print the version')
    _describe command choices
    return
fi

local command=$words[2] summary action
for line in ${(f)"$($program $command --help 2>/dev/null)"}; do
    [[ $line =~ '^  (-., )?(--[a-z-]+)(=([^ ]+))? +(.*)' ]] || continue
    summary=${${match[5]//\[/\\[}//\]/\\]}
    case $match[4] in
    '') choices+=("*${match[2]}[$summary]") && continue ;;
    DIR | FOLDER) action='_files -/' ;;
    FILE*) action=_files ;;
    *\|*) action="(${match[4]//|/ })" ;;
    *) action=' ' ;;
    esac
    choices+=("*${match[2]}=[$summary]:${match[4]//:/\\:}:$action")
done

shift words
((CURRENT--))
if [[ $command == run ]]; then
    _arguments -S $choices '(-)*::command:_normal'
else
    _arguments -S $choices '*:file:_files'
fi
