#!/busybox sh
# The guest's first process: mounts the host's files, read-only, and runs /job.sh among them.
/busybox mkdir -p /bin /host
/busybox --install -s /bin
export PATH=/bin

for module in /modules/*; do
    insmod "$module"
done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host &&
    mount -t proc proc /host/proc &&
    mount -t sysfs sysfs /host/sys &&
    mount -t cgroup2 cgroup2 /host/sys/fs/cgroup &&
    mount -t devtmpfs devtmpfs /host/dev &&
    mkdir /host/dev/pts /host/dev/shm &&
    mount -t devpts devpts /host/dev/pts &&
    mount -t tmpfs tmpfs /host/dev/shm &&
    mount -t tmpfs tmpfs /host/run &&
    mkdir -m 1777 /host/run/tmp &&
    ip link set lo up &&
    cp /busybox /job.sh /host/run &&
    exec switch_root /host /run/busybox sh /run/job.sh
poweroff -f
