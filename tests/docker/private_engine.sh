#!/usr/bin/env bash
# Runs `make test-docker`, or another command, on a Debian machine with no running engine and no image registry.
#
#     tests/docker/private_engine.sh DIR [COMMAND...]
#
# It needs root, Java 17 with jlink, Maven, Compose, and Debian's docker.io, iptables, iproute2 and debootstrap.
# The engine has a network namespace of its own, so it leaves the machine's firewall alone, and it stops when the
# command ends. DIR keeps its data and the base image. flumec must run on the same Python version as Debian's.
set -euo pipefail

mkdir -p "${1:?usage: $0 DIR [COMMAND...]}"
dir=$(realpath "$1")
shift
cd "$(dirname "$0")/../.."

# Nothing can be fetched from inside the namespace.
if [ $# = 0 ]; then
    make --silent .venv/.dev-installed
    PATH=$PWD/.venv/bin:$PATH
    set -- make test-docker
fi
python -c 'from flumec.cluster import image; image.stage(print)'

export DOCKER_HOST=unix://$dir/docker.sock DOCKER_BUILDKIT=0 FLUMEC_BASE_IMAGE=flumec-test-base FLUMEC_OFFLINE=1
unset DOCKER_CONTEXT
namespace=flumec-docker-$$
engine=
finish() {
    if [ -n "$engine" ]; then
        kill "$engine" && wait "$engine" || true
    fi
    ip netns delete "$namespace"
}
ip netns add "$namespace"
trap finish EXIT
ip -netns "$namespace" link set lo up
inside=(nsenter "--net=/run/netns/$namespace")

"${inside[@]}" dockerd --data-root "$dir/data" --exec-root "$dir/exec" --pidfile "$dir/pid" --host "$DOCKER_HOST" \
    >"$dir/engine.log" 2>&1 &
engine=$!
until docker version >/dev/null 2>&1; do
    kill -0 "$engine" 2>/dev/null || { tail "$dir/engine.log" >&2; exit 1; }
    sleep 0.5
done

if ! docker image inspect "$FLUMEC_BASE_IMAGE" >/dev/null 2>&1; then
    root=$dir/rootfs
    if [ ! -x "$root/usr/bin/python3" ]; then
        debootstrap --variant=minbase --include=python3,procps "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root"
    fi
    if [ ! -d "$root/opt/java" ]; then
        jlink --add-modules java.se,jdk.unsupported,jdk.security.auth,jdk.management,jdk.naming.dns,jdk.crypto.ec \
            --output "$root/opt/java"
        ln -s /opt/java/bin/java "$root/usr/local/bin/java"
    fi
    tar -C "$root" --exclude=./var/cache/apt -c . |
        docker import --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$FLUMEC_BASE_IMAGE"
fi

"${inside[@]}" "$@"
