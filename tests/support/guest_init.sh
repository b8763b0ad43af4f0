#!/bin/busybox sh
# PID 1 of a test guest. Its root is the host's, read-only, under a layer that lives in memory.
set -e
/bin/busybox --install -s /bin
. /settings

for module in /modules/*; do insmod "$module"; done
mkdir /host /layer /guest /checkout
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work overlay /guest

mount --bind "/guest$CHECKOUT" /checkout # It may be below /tmp.
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t cgroup2 -o nsdelegate cgroup2 /guest/sys/fs/cgroup
mount -t devtmpfs devtmpfs /guest/dev
mkdir -p /guest/dev/pts /guest/dev/shm
mount -t devpts devpts /guest/dev/pts
for folder in dev/shm run tmp; do mount -t tmpfs tmpfs /guest/$folder; done
mkdir -p "/guest$CHECKOUT" /guest/run/observer-tests
mount --move /checkout "/guest$CHECKOUT"
ln -s "$CACHE" /guest/run/observer-tests/cache
ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr
echo '+cpu +io +memory +pids' >/guest/sys/fs/cgroup/cgroup.subtree_control
ip link set lo up

cp /bin/busybox /settings /command /guest/run/
# The second serial port carries the command's output, and the third its status.
exec switch_root /guest /run/busybox sh -c '
  . /run/settings
  cd "$CHECKOUT"
  stty -F /dev/ttyS1 raw
  { /bin/sh /run/command </dev/null 2>&1; echo $? >/dev/ttyS2; } | cat >/dev/ttyS1
  /run/busybox poweroff -f'
