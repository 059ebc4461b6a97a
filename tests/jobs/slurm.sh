#!/bin/sh
# Runs its arguments with a one-node Slurm in the current folder. $SLURM is an unpacked /usr.
#
# It must be started in mount and network namespaces of its own. The daemons then have only a
# private loopback, and an empty folder in place of the machine's cgroups.
set -eu
PATH=$PATH:/usr/sbin
ip link set lo up
# With no other address than 127.0.0.1, getaddrinfo takes IPv4 to be switched off.
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs none /sys/fs/cgroup
mount -t overlay overlay -o "lowerdir=$SLURM:/usr" /usr
export SLURM_CONF="$PWD/slurm.conf"
mkdir state spool
echo CgroupPlugin=cgroup/v1 > cgroup.conf
cat > slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MessageTimeout=60
MailProg=/bin/true
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=node Default=YES
END
"$SLURM"/sbin/slurmctld* -D >&2 &
controller=$!
"$SLURM"/sbin/slurmd* -D -N node -d "$SLURM"/sbin/slurmstepd* >&2 &
trap "kill $controller $!" EXIT
until [ "$(sinfo -h -o %t)" = idle ]; do sleep 0.2; done
"$@"
