# shellcheck shell=bash disable=SC2034,SC2154
# What build-packages and build-tarball share. Given $project, it reads their arguments into $build
# and $output, and sets $version, $SOURCE_DATE_EPOCH and a temporary folder, $stage.
umask 022
build=
output=$project/dist
while (($#)); do
    case $1:$(($# > 1)) in
    --from:1) build=$(realpath -e -- "$2") ;;
    -o:1) output=$(realpath -m -- "$2") ;;
    *)
        echo "usage: ${0##*/} [--from BUILD] [-o FOLDER]" >&2
        exit 2
        ;;
    esac
    shift 2
done
if [[ -n $build && ! -f $build/cmake_install.cmake ]]; then
    echo "${0##*/}: $build is not a CMake build of kvmfleet" >&2
    exit 2
fi
mkdir -p "$output"

version=$(sed -n 's/^project(kvmfleet VERSION \([^ ]*\) .*/\1/p' "$project/CMakeLists.txt")
: "${SOURCE_DATE_EPOCH:=$(git -C "$project" log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# uthash and stb_ds are headers, so their code is inside the programs.
notices_of_headers() {
    printf '\nThe programs contain uthash:\n\n'
    sed -n '2,/^\*\//p' /usr/include/uthash.h | sed '$d'
    printf '\nThey also contain stb_ds, which its author has put in the public domain.\n'
}
