#!/bin/bash
# usage: boot.sh NAME DISK HIDDEN KEPT...
# The first process of a host. DISK becomes its /tmp, which holds its home. It cannot see HIDDEN,
# and still sees the folders KEPT, wherever they are. It ends, and all else with it, when its
# standard input closes, so not even a killed test leaves a process behind.
set -eu
name=$1 disk=$2 hidden=$3
shift 3

hostname "$name"
ip link set lo up
mount --bind "$disk/hosts" /etc/hosts
mount --bind "$disk/passwd" /etc/passwd
mount -t tmpfs memory /dev/shm
mount -t tmpfs run /run
mkdir /run/sshd /run/disk
mount --bind "$disk" /run/disk
for folder in "$@"; do
    if [[ $folder == /tmp/* ]]; then
        mkdir -p "/run/disk/${folder#/tmp/}"
        mount --bind -o ro "$folder" "/run/disk/${folder#/tmp/}"
    fi
done
mount -t tmpfs hidden "$hidden"
mount --rbind /run/disk /tmp

/usr/sbin/sshd -f /tmp/sshd_config -E /tmp/sshd.log
echo up
read -r _
