# shellcheck shell=bash
# For the scripts here. Each works in a folder of its own, outside the checkout.
set -euo pipefail
source=$(realpath -- "$(dirname -- "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() { echo "FAILED: $*" && exit 1; }
skip() { echo "skipped: $*" && exit 77; }

# usage: try_as_user CMAKE_OPTION...
try_as_user() {
    cmake --log-level=WARNING -G Ninja -S "$source/tests/install/user" -B user "$@"
    cmake --build user
    "$source/tests/scripts/with-mpi" ctest --test-dir user --output-on-failure --no-tests=error --timeout 60
}
