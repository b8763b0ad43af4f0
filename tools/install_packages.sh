#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a task lacks: install_packages.sh build|lint|bench|installs|tests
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

# The least versions that the build works with. tools/toolchain.py checks the compilers again, wherever they came from.
declare -A least=([clang]=14 [libbpf-dev]=1.1 [python3]=3.11)

# version_of PACKAGE: the version that is installed or, failing that, the one that would be.
version_of() {
  LC_ALL=C apt-cache policy "$1" | sed -nE 's/^ *(Installed|Candidate): ([0-9]+:)?([0-9]+(\.[0-9]+)*).*/\3/p' | sed -n 1p
}

# Stops, before anything is installed, if the build would have to use a package that is too old.
check_versions() {
  local package version too_old=() used=()
  [[ " ${chosen[*]} " == *" clang "* ]] && used+=(clang)
  [[ -e /usr/local/include/bpf/libbpf_version.h ]] || used+=(libbpf-dev)
  [[ ${PYTHON:-} ]] || used+=(python3)
  for package in "${used[@]}"; do
    version=$(version_of "$package")
    if [[ $version ]] && dpkg --compare-versions "$version" lt "${least[$package]}"; then
      too_old+=("  $package is $version, and the build needs ${least[$package]} or later")
    fi
  done
  [[ ${#too_old[@]} == 0 ]] && return
  printf '%s\n' "This system is too old to build sandbox-observer, so nothing was installed:" "${too_old[@]}" \
    "Install the manylinux wheel, which needs only Python 3.11 or later and no build: see docs/installing.md." \
    "Debian 12, Ubuntu 24.04 and later can build from source. PYTHON=python3.12 names another Python." >&2
  exit 1
}

shopt -s extglob
case $1 in
build)
  need 'clang-16|clang' 'clang?(-[0-9][0-9])'
  need gcc cc
  need libc6-dev /usr/include/stdio.h
  need libbpf-dev /usr/include/bpf/bpf_helpers.h
  need ca-certificates /etc/ssl/certs/ca-certificates.crt
  "${PYTHON:-/usr/bin/python3}" -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  ;;
lint)
  need 'clang-format-16|clang-format' 'clang-format?(-16)'
  ;;
bench)
  need bpftrace bpftrace
  need time /usr/bin/time
  ;;
installs)
  need debootstrap debootstrap
  ;;
arm64)
  need gcc-aarch64-linux-gnu aarch64-linux-gnu-gcc
  need libc6-dev-arm64-cross /usr/aarch64-linux-gnu/include/stdio.h
  need qemu-system-arm qemu-system-aarch64
  ;;
tests)
  need busybox-static /usr/share/doc/busybox-static
  need debian-archive-keyring '/usr/share/keyrings/debian-archive-keyring.*'
  need e2fsprogs mke2fs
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
chosen=()
if [[ $1 == build ]] && command -v apt-cache >/dev/null; then
  check_versions # With what apt knows already, so that nobody is sent to sudo in vain.
fi
[[ ${#missing[@]} == 0 ]] && exit

if [[ $EUID != 0 ]] || ! command -v apt-get >/dev/null; then
  echo "These packages are missing: ${missing[*]#*|}. On Debian or Ubuntu, run make again with sudo." >&2
  exit 1
fi

apt-get update -qq || true # One unreachable source need not stop us.
for package in "${missing[@]}"; do
  [[ $(apt-cache madison "${package%|*}") ]] && chosen+=("${package%|*}") || chosen+=("${package#*|}")
done
[[ $1 != build ]] || check_versions
echo "Installing ${chosen[*]}" >&2
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 \
  "${chosen[@]}" >/dev/null
