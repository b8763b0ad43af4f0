#!/bin/busybox sh
# PID 1 of a test guest. Its root is its own disk or else the host's root, and no change to either is kept.
set -e
/bin/busybox --install -s /bin
. /files/guest/settings

# layered FOLDER PLACE shows a folder of the host's under a layer that lives in memory.
layered() {
  layer=$(mktemp -d /layers/XXXXXX)
  mkdir -p "$2" "$layer/upper" "$layer/work"
  mount -t overlay -o "lowerdir=/host$1,upperdir=$layer/upper,workdir=$layer/work" overlay "$2"
}

for module in /modules/*; do insmod "$module"; done
mkdir -p /dev /host /layers /new
mount -t devtmpfs devtmpfs /dev
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /layers
if [ -b /dev/vda ]; then mount -t ext4 /dev/vda /new; else layered / /new; fi

mkdir -p /new/dev /new/proc /new/sys /new/run /new/tmp
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 -o nsdelegate cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mkdir -p /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
for folder in dev/shm tmp; do mount -t tmpfs tmpfs /new/$folder; done
mount -t tmpfs -o mode=755 tmpfs /new/run
layered "$CHECKOUT" "/new$CHECKOUT" # It may be below /tmp.
mkdir /new/run/observer-tests
ln -s "$CACHE" /new/run/observer-tests/cache
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

cp -R /files/. /new/
cp /bin/busybox /new/guest/
# The second serial port carries the command's output, and the third its status.
cat >/new/guest/main <<'END'
. /guest/settings
cd "$CHECKOUT"
stty -F /dev/ttyS1 raw
{ /bin/sh /guest/command </dev/null 2>&1; echo $? >/dev/ttyS2; } | cat >/dev/ttyS1
/guest/busybox poweroff -nf
END

if [ -e /files/etc/systemd/system/guest.service ]; then
  ln -s /dev/null /new/etc/systemd/system/serial-getty@.service # It would wait for udev, which is left out.
  exec switch_root /new /lib/systemd/systemd --unit=guest.service
fi
echo '+cpu +io +memory +pids' >/new/sys/fs/cgroup/cgroup.subtree_control
ip link set lo up
exec switch_root /new /guest/busybox sh /guest/main
