#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a task lacks: install_packages.sh build|lint|tests
# It looks for programs and files, so one that came from elsewhere (Docker's own runc, say) is left alone.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
missing=()

# need PACKAGE[|FALLBACK] PATTERN: PATTERN matches a program's name or, from /, a file.
need() {
  case $2 in
  /*) compgen -G "$2" >/dev/null ;;
  *) compgen -c -X "!$2" >/dev/null ;;
  esac || missing+=("$1")
}

shopt -s extglob
case $1 in
build)
  need 'clang-16|clang' 'clang?(-[0-9][0-9])'
  need gcc cc
  need libc6-dev /usr/include/stdio.h
  need libbpf-dev /usr/include/bpf/bpf_helpers.h
  need ca-certificates /etc/ssl/certs/ca-certificates.crt
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  ;;
lint)
  need 'clang-format-16|clang-format' 'clang-format?(-16)'
  ;;
bench)
  need bpftrace bpftrace
  need time /usr/bin/time
  ;;
tests)
  need busybox-static /usr/share/doc/busybox-static
  need debian-archive-keyring '/usr/share/keyrings/debian-archive-keyring.*'
  need fonts-dejavu-core /usr/share/fonts/truetype/dejavu
  need iproute2 ip
  need procps ps
  need systemd systemd-analyze
  need python3-bpfcc /usr/lib/python3/dist-packages/bcc
  need qemu-system-x86 qemu-system-x86_64
  for name in chromium curl git iptables mmdebstrap openssl patchelf podman runc strace; do
    need $name $name
  done
  ;;
esac
[[ ${#missing[@]} == 0 ]] && exit

if [[ $EUID != 0 ]] || ! command -v apt-get >/dev/null; then
  echo "These packages are missing: ${missing[*]#*|}. On Debian or Ubuntu, run make again with sudo." >&2
  exit 1
fi

echo "Installing ${missing[*]#*|}" >&2
apt-get update -qq || true # One unreachable source need not stop us.
chosen=()
for package in "${missing[@]}"; do
  [[ $(apt-cache madison "${package%|*}") ]] && chosen+=("${package%|*}") || chosen+=("${package#*|}")
done
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 \
  "${chosen[@]}" >/dev/null
