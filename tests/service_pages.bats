#!/usr/bin/env bats
# The report of several processes, and the pages of --listen behind nginx. The cases are in browser/service.mjs.
# shellcheck disable=SC2016 # nginx and the hosts' shells have variables
load support/common
load support/net

in_browser() {
    node "$ROOT/tests/browser/run.mjs" service "$1" html
}

# serve OPTIONS -- COMMAND...: sets SITE to its front page, under a prefix and without the last slash.
serve() {
    local port proxy
    port=$(free_port)
    in_background heapsip run --quiet --sample-bytes 1 --ledgers ledgers --listen "$port" "$@"
    eventually curl -sfo /dev/null "http://127.0.0.1:$port/metrics"
    proxy=$(free_port)
    cat >nginx.conf <<END
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; proxy_buffering off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:$proxy;
        location /ops/heap/ { proxy_pass http://127.0.0.1:$port/; }
        location = /ops/heap { proxy_pass http://127.0.0.1:$port/; }
    }
}
END
    in_background nginx -p "$PWD" -c nginx.conf -e stderr
    export SITE=http://127.0.0.1:$proxy/ops/heap
}

front_has() {
    curl -sf "$SITE" >front.html && grep -q "$1" front.html
}

@test "the report opens with all processes, and each is a click away, dead or not" {
    in_browser service,part
}

@test "at 360 px nothing is cut, and a tap picks a process and a moment" {
    in_browser phone
}

@test "the report of 100 workers over a week is under 10 MB, and has each" {
    in_browser fleet
}

@test "behind a proxy, the live pages judge the service, stay current and outlast a worker" {
    # The parent never waits for its children, so their ends are seen on any kernel.
    serve --every 200ms -- sh -c '"$0" hold=8 pid=sound await=end & "$0" pid=ready leak=end & exec "$0" await=end' \
        "$PROGRAMS/staged_heap"
    eventually test -s sound
    eventually front_has 'class="leaking"'
    in_browser served
}

@test "before its first profile, a process has a report with current figures" {
    serve --every 1h -- "$PROGRAMS/staged_heap" hold=8 pid=ready await=end
    eventually test -s ready
    eventually front_has '8.4 MB'
    in_browser young
}

@test "in Firefox, a report picks processes, moments and diffs" {
    node "$ROOT/tests/browser/run.mjs" --firefox service service html
    node "$ROOT/tests/browser/run.mjs" --firefox report moments html
}
