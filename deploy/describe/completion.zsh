# A helper has two underscores in its name, so that no command's function can replace it.

# Tenants choose guests' names, so they go straight to compadd, which quotes them.
_PROGRAM__names() {
    local flag value expl
    local -a source names
    for flag in --server --identity --config --input -i; do
        # The values of a repeated option are joined by colons, and their own colons are escaped.
        for value in ${(s.:.)${opt_args[$flag]//\\:/$'\0'}}; do
            value=${${(Q)${${value//$'\0'/:}//\\\\/\\}}/#\~\//$HOME/}
            # A pipe would be used up.
            [[ $flag != (-i|--input) || -f $value ]] && source+=($flag $value)
        done
    done
    names=(${(f)"$(timeout 3 $_PROGRAM_path names $1 $source 2>/dev/null </dev/null)"})
    # A name that starts with a dash would be taken for an option.
    names=(${names:#-*})
    _wanted $1 expl $1 compadd -a names
}

# usage: _PROGRAM__descend FUNCTION COMMAND:SUMMARY...
# Completes a command's name, or hands over to its function. Fails if there is no command.
_PROGRAM__descend() {
    local _PROGRAM_path=${_PROGRAM_path:-${${(Q)words[1]}/#\~\//$HOME/}} name=$words[2]
    local -a choices=("${@:2}")
    if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
        _describe command choices
    elif ((CURRENT > 2 && ${${(@)choices%%:*}[(Ie)$name]})); then
        shift words
        ((CURRENT--))
        ${1}_${name//-/_}
    else
        return 1
    fi
    return 0
}
