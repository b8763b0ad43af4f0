# in_cgroup_v2.sh RUNTIME ARGUMENT...: runs the runtime's `create` inside the container's cgroup of the v2 tree.
set -eu
previous=
for argument; do
  if [ "$previous" = --bundle ]; then
    tree=/sys/fs/cgroup/unified
    [ -d $tree ] || tree=/sys/fs/cgroup
    cgroup=$tree/$(sed 's/.*"cgroupsPath": *"\([^"]*\)".*/\1/' "$argument/config.json")
    mkdir "$cgroup"
    echo $$ >"$cgroup/cgroup.procs"
  fi
  previous=$argument
done
exec "$@"
