# shellcheck shell=dash
# For lab scripts that run several agents side by side. Each records to /tmp/NAME.kvmf.
agents=
recordings=

# start NAME OPTION...: returns once it captures. Its pid is in $agent, its messages in NAME.txt.
start() {
    local name=$1
    shift
    kvmfleet-agent record -o "/tmp/$name.kvmf" "$@" 2>"$name.txt" &
    agent=$!
    agents="$agents $agent"
    recordings="$recordings /tmp/$name.kvmf"
    until [ -s "/tmp/$name.kvmf" ]; do
        kill -0 $agent
        sleep 0.1
    done
}

# Returns once each agent has begun and ended an interval.
settle() {
    local recording size
    for recording in $recordings; do
        for _ in 1 2; do
            size=$(wc -c <"$recording")
            while [ "$(wc -c <"$recording")" = "$size" ]; do sleep 0.1; done
        done
    done
}

stop() {
    for agent in $agents; do
        kill "$agent"
        wait "$agent"
    done
    agents=
    recordings=
}

# end PID...: stops guests.
end() {
    kill "$@"
    wait "$@" || true
}

# unload MODULE...: a guest that has ended holds them while anybody still reads its /proc files.
unload() {
    local module
    for module; do
        until rmmod "$module"; do sleep 0.1; done
    done
}

# refused NAME COMMAND...: it must fail. Its messages go to NAME.txt.
refused() {
    local name=$1
    shift
    if "$@" 2>"$name.txt"; then return 1; fi
}

# without -CAPABILITY,... COMMAND...
without() {
    local capabilities=$1
    shift
    /usr/bin/setpriv --bounding-set="$capabilities" "$@"
}
