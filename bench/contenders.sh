# shellcheck shell=bash
# Builds and runs one program under Farside and under Debian's Open MPI. The script that sources this
# has a build folder as its first argument, and goes on in a network namespace that has only loopback.
# With FARSIDE_TRANSPORT=tcp or ofi, both libraries use TCP.
export LC_ALL=C

die() {
    echo "${0##*/}: $1" >&2
    exit 1
}

here=$(dirname -- "$0")
if [[ ! ${BENCH_ISOLATED-} ]]; then
    [[ -x ${1-}/bin/oshcc ]] || die "$(sed -n 's/^# usage: bench/usage: bench/p' "$0")"
    [[ -x /usr/bin/oshmem_info ]] || die "Open MPI is missing; install openmpi-bin and libopenmpi-dev"
    BENCH_ISOLATED=1 exec "$here/../tests/scripts/isolated" bash "$0" "$@"
fi
ours=$1/bin
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT

# usage: build SOURCE
build() {
    "$ours/oshcc" -O2 "$here/$1" -o "$scratch/farside"
    OSHMEM_CC=gcc /usr/bin/oshcc -O2 "$here/$1" -o "$scratch/openmpi"
}

# usage: run farside|openmpi PES [ARGUMENT...]
run() {
    local launcher=("$ours/oshrun")
    if [[ $1 == openmpi ]]; then
        launcher=(/usr/bin/oshrun --allow-run-as-root --oversubscribe --mca memory ^patcher)
        if [[ ${FARSIDE_TRANSPORT-} =~ ^(tcp|ofi)$ ]]; then
            launcher+=(-x 'UCX_TLS=tcp,self' -x UCX_NET_DEVICES=lo --mca btl 'tcp,self'
                --mca btl_tcp_if_include lo --mca coll '^sm,han')
        fi
    fi
    timeout -k 5 240 "${launcher[@]}" -n "$2" "$scratch/$1" "${@:3}" </dev/null
}

# usage: median CONTENDER ROW; of the lines "ROW NANOSECONDS" in $scratch/CONTENDER.times
median() {
    awk -v row="$2" '$1 == row { print $2 }' "$scratch/$1.times" | sort -g |
        awk '{ times[NR] = $1 } END { print NR ? sprintf("%.2f", times[int((NR + 1) / 2)]) : "-" }'
}

print_row() { printf '%-18s%14s%14s%10s%12s\n' "$@"; }

# usage: heading RIVAL [LAST_COLUMN]
heading() { print_row 'ns per operation' Farside "$1" speed-up "${2-}"; }

# usage: report ROW RIVAL [LAST_COLUMN]
report() {
    local mine theirs
    mine=$(median farside "$1") theirs=$(median "$2" "$1")
    print_row "$1" "$mine" "$theirs" \
        "$(awk -v mine="$mine" -v theirs="$theirs" 'BEGIN { printf "%.2f", theirs / mine }')" "${3-}"
}
