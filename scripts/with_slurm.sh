#!/usr/bin/env bash
# Run a command against a real single-node Slurm, and stop Slurm when the command ends:
#
#     scripts/with_slurm.sh pytest tests/cli/launchers/test_slurm.py
#
# Needs Debian's slurm-wlm, munge and iproute2, and root or unprivileged user namespaces.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $# -eq 0 ]]; then
    echo "Usage: $0 COMMAND..." >&2
    exit 2
fi
for program in munged slurmctld slurmd ip unshare; do
    command -v $program >/dev/null || { echo "$program is missing: apt install slurm-wlm munge iproute2" >&2; exit 2; }
done

# srun listens on every interface, regardless of slurm.conf. So everything runs in namespaces whose only
# interface is loopback, and whose processes all end with this script.
if [[ -z ${SACUP_SLURM:-} ]]; then
    SACUP_SLURM=$(mktemp -d)
    export SACUP_SLURM
    trap 'rm -rf "$SACUP_SLURM"' EXIT
    as_root=$([[ $EUID -eq 0 ]] || echo --map-root-user)
    unshare $as_root --net --uts --pid --fork --kill-child --mount-proc "$BASH" "$0" "$@"
    exit
fi

state=$SACUP_SLURM
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # glibc resolves no IPv4 name while 127.0.0.1 is the only address
chmod 755 "$state"
mkdir "$state/controller" "$state/node"

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=sacup
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(env -u OMP_NUM_THREADS nproc)
PartitionName=main Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
CONF

(umask 077; head -c 1024 /dev/urandom >"$state/munge.key")
munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" --pid-file="$state/munged.pid" \
    --log-file="$state/munged.log" --seed-file="$state/munged.seed"
slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D >"$state/slurmd.log" 2>&1 &

for _ in {1..30}; do
    if [[ $(sinfo --noheader --partition=main --format=%T 2>/dev/null) == idle ]]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start." >&2
tail "$state"/*.log >&2
exit 1
