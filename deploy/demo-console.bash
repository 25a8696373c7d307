# The part of deploy/demo that --console runs: a shop that stays open, and the console on it.
# shellcheck shell=bash disable=SC2154 # deploy/demo sets the variables

# first_line WHAT PID FILE: prints the first line that the process writes to that file.
first_line() {
    until grep -m 1 . "$3" 2>/dev/null; do
        kill -0 "$2" 2>/dev/null || fail "could not start $1"
        sleep 0.1
    done
}

add_flaky_receiver() {
    local port
    python3 "$root/deploy/demo-receiver.py" >"$work/receiver.port" &
    other_pids+=($!)
    port=$(first_line "the receiver" $! "$work/receiver.port")
    tee -a "$config" <<END
[handler carrier]
types = OrderPlaced, ReviewRequested
kind = http
url = http://127.0.0.1:$port/parcels
fan_out = true
dead_on = 422

END
    walpost init
}

run_shop() {
    local link
    step "A webhook that fails now and then also gets each order"
    # The receiver is on this machine, where a proxy would not find it.
    export no_proxy=127.0.0.1
    add_flaky_receiver

    step "The console is a process of its own"
    echo "\$ walpost console --listen $listen &"
    "$binary" console -c "$config" --listen "$listen" >"$work/console.link" &
    other_pids+=($!)
    link=$(first_line "the console; --listen chooses another address" $! "$work/console.link")

    step "Customers place orders, and a few of those cannot be shipped"
    start_walpost "$work/walpost.log"
    psql -X -q -v ON_ERROR_STOP=1 -v topic="$topic" -d "$WALPOST_POSTGRES_URL" \
        -f "$root/deploy/demo-console.sql" >/dev/null &
    other_pids+=($!)
    wait_for "the first dead letters" "SELECT count(*) >= 2 FROM inbox WHERE dead_at IS NOT NULL"

    step "The shop is open until you press Ctrl-C. Search for order 4711, or see what needs attention"
    printf '\n    %s\n\nwalpost logs to %s\n' "$link" "$work/walpost.log"
    wait -n "$walpost_pid" "${other_pids[@]}" || true
    fail "a part of the shop has stopped. The end of walpost's log: $(tail -n 5 "$work/walpost.log")"
}
