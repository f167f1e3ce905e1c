#!/bin/sh
# Runs a program once for each call that it makes to its back end, with that call failing. It must
# end with an ordinary exit status, having leaked nothing and freed no memory that was in use.
#
#     tests/inject.sh target/release/examples/fifo [ARGUMENT...]
#
# With more than MOST calls (300 unless set), it tries an even sample of them.
set -eu

[ $# -gt 0 ] || { echo "usage: $0 PROGRAM [ARGUMENT...]" >&2; exit 2; }

attempt() {
    status=0
    report=$(GPU_PIPELINE_TEST_FAIL=$call timeout 120 "$@" 2>&1 >/dev/null) || status=$?
    probes=$(printf '%s\n' "$report" | grep -o 'gpu-pipeline probe: .*' || true)
    # A program that never drops its Gpu prints no report, which counts as a leak.
    if [ "$status" -gt "$((call > 0))" ] || printf '%s\n' "$probes" | grep -qv 'leaks=0 busy_frees=0$'; then
        printf '%s\n%s: failing call %s gave status %s\n' "$report" "$1" "$call" "$status" >&2
        exit 1
    fi
}

call=0
attempt "$@"
calls=$(printf '%s\n' "$probes" | sed 's/.*calls=\([0-9]*\).*/\1/' | sort -n | tail -n 1)
stride=$((calls / ${MOST:-300} + 1))
for call in $(seq 1 "$stride" "$calls"); do
    attempt "$@"
done
echo "$1: survived a failure at $(((calls + stride - 1) / stride)) of $calls back-end calls"
