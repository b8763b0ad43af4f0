# Runs in a guest: installs the unit as docs/one-host.md says, and boots systemd with little else.
set -eu
[ "$OBSERVER_TEST_GUEST" ]
units=/run/units
mkdir -p $units/sandbox-observer.service.d /etc/sandbox-observer /opt/sandbox-observer/bin
ln -sf "$(command -v observer)" /opt/sandbox-observer/bin/
groupadd --system sandbox-observer
cp deploy/systemd/daemon.yaml /etc/sandbox-observer/
cp deploy/systemd/sandbox-observer.service $units/

# An emulated machine is slow, this one has no journal, and PrivateTmp would hide a checkout in /tmp.
cat >$units/sandbox-observer.service.d/guest.conf <<END
[Service]
TimeoutSec=600
StandardOutput=append:/run/log
BindReadOnlyPaths="$PWD"
END
for target in sysinit basic; do echo '[Unit]' >$units/$target.target; done
cat >$units/trial.service <<END
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
WorkingDirectory=$PWD
PassEnvironment=PATH OBSERVER_TEST_GUEST OBSERVER_TEST_HOME
ExecStart=$(command -v python) -m tests.deploy.under_systemd
StandardOutput=append:/run/log
END

touch /run/log
tail --follow --pid=$$ /run/log &
container=other SYSTEMD_UNIT_PATH=$units unshare --pid --fork --mount-proc \
  /lib/systemd/systemd --unit=trial.service --log-target=null
