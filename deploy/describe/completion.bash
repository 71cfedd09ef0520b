# shellcheck shell=bash disable=SC2154
# Tenants choose guests' names, so a name is only ever compared and quoted. It never reaches
# `compgen -W` or `eval`, which would expand it.

# Sets `words` to the line up to the cursor, without its quoting, and `quote` to a quote that is
# still open. `typed` is the end of the line, as it stands, that readline will replace.
_PROGRAM_split() {
    local line=${COMP_LINE:0:COMP_POINT} word='' letter index begun=''
    words=() quote='' typed=''
    for ((index = 0; index < ${#line}; index++)); do
        letter=${line:index:1}
        if [[ $letter == \\ && $quote != \' ]]; then
            index=$((index + 1))
            letter=${line:index:1}
            word+=$letter typed+=${letter:+\\$letter}
        elif [[ $letter == "$quote" ]]; then
            quote='' typed=$begun$typed$letter
        elif [[ $quote ]]; then
            word+=$letter typed+=$letter
        elif [[ $letter == [\'\"] ]]; then
            quote=$letter begun=$typed$letter typed=''
        elif [[ $letter == [[:space:]] ]]; then
            [[ -z $word ]] || words+=("$word")
            word='' typed=''
        else
            word+=$letter typed+=$letter
            if [[ $COMP_WORDBREAKS == *"$letter"* ]]; then
                typed=${letter//[^@\$]/} # readline keeps these two in the word
            fi
        fi
    done
    words+=("$word")
}

# usage: _PROGRAM_offer PREFIX CANDIDATE...
_PROGRAM_offer() {
    local candidate rest
    for candidate in "${@:2}"; do
        [[ $candidate == "$1"* ]] || continue
        rest=${candidate:${#1}}
        case $quote in
        \') [[ $rest != *\'* ]] || continue ;;
        \") [[ $rest != *[\"\\\$\`!]* ]] || continue ;;
        *) [[ -z $rest ]] || printf -v rest %q "$rest" ;;
        esac
        COMPREPLY+=("$typed$rest")
    done
}

# Notes the options that say where names come from. A pipe would be used up.
_PROGRAM_note() {
    local value=${2/#\~\//$HOME/}
    case $1 in
    --server | --identity | --config) source+=("$1=$value") ;;
    -i | --input) [[ ! -f $value ]] || source+=("--input=$value") ;;
    esac
}

_PROGRAM() {
    local words quote typed path=/ word flag='' operand=0 source=() choices takes
    COMPREPLY=()
    _PROGRAM_split
    for word in "${words[@]:1:${#words[@]}-2}"; do
        if [[ $flag ]]; then
            _PROGRAM_note "$flag" "$word"
            flag=''
        elif [[ $word == --*=* ]]; then
            _PROGRAM_note "${word%%=*}" "${word#*=}"
        elif [[ $word == -?* ]]; then
            [[ -z ${_PROGRAM_table["$path $word"]-} ]] || flag=$word
        elif ((operand == 0)) && [[ ${_PROGRAM_table["$path$word/ flags"]-} ]]; then
            path+=$word/
        else
            operand=$((operand + 1))
        fi
    done

    word=${words[-1]}
    if [[ -z $flag && $word == --*=* ]]; then
        flag=${word%%=*} word=${word#*=}
    fi
    if [[ $flag ]]; then
        takes=${_PROGRAM_table["$path $flag"]-}
    elif [[ $word == -* ]]; then
        takes="words ${_PROGRAM_table["$path flags"]}"
    elif ((operand == 0)) && [[ ${_PROGRAM_table["$path commands"]-} ]]; then
        takes="words ${_PROGRAM_table["$path commands"]}"
    else
        takes=${_PROGRAM_table["$path $operand"]-${_PROGRAM_table["$path more"]-}}
    fi

    case $takes in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    hosts | guests)
        # A name that starts with a dash would be taken for an option.
        mapfile -t choices < <(timeout 3 "${words[0]/#\~\//$HOME/}" names "$takes" \
            "${source[@]}" 2>/dev/null </dev/null | grep -av '^-')
        _PROGRAM_offer "$word" "${choices[@]}"
        ;;
    words*)
        IFS=' ' read -ra choices <<<"${takes#words }"
        _PROGRAM_offer "${word##*,}" "${choices[@]}"
        ;;
    esac
}
