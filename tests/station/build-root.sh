#!/bin/bash
# build-root.sh FOLDER writes disk.img, vmlinuz and initrd there: Debian 12 for 64-bit ARM, without the agent.
# Packages come from where this computer's apt gets Debian's.
set -euo pipefail
folder=$1

# Debian's ARM programs must run while they are unpacked. The emulator for that is registered in a user namespace of
# this script's own, so the computer's binfmt_misc is left as it is. Linux allows that from 6.7, and refuses it before.
if [[ ${2-} != inside ]]; then
    # shellcheck disable=SC2016
    unshare --user --mount bash -c 'until grep -q . /proc/self/gid_map; do sleep 0.1; done; exec "$@"' - \
        bash "$0" "$folder" inside &
    while [[ $(readlink /proc/$!/ns/user) == "$(readlink /proc/$$/ns/user)" ]]; do sleep 0.1; done
    echo "0 0 65536" >/proc/$!/uid_map
    echo "0 0 65536" >/proc/$!/gid_map
    wait $!
    exit
fi
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register

root=$folder/root
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)
[[ -n $mirror ]] || { echo "apt knows no source of Debian's packages. Run apt-get update." >&2; exit 1; }
apt-config dump | grep -E '^Acquire::(https?::|Check-)' >"$folder/apt.conf" || true
packages=systemd,systemd-sysv,udev,dbus,kmod,procps,tzdata,python3,python3-venv
packages+=,sqlite3,qemu-guest-agent,tiny-initramfs-core,tiny-initramfs,linux-image-arm64
# shellcheck disable=SC2016
mmdebstrap --mode=root --arch=arm64 --variant=apt --skip=check/qemu --include="$packages" --aptopt="$folder/apt.conf" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/lib/modules/*/kernel/drivers/'{gpu,media,net/wireless,net/ethernet,infiniband}'/*' \
    --customize-hook='chroot "$1" mktirfs -o /boot/initrd -m no -M no \
        --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 "$(ls "$1/lib/modules")"' \
    bookworm "$root" "deb $mirror bookworm main"

echo station >"$root/etc/hostname"
printf '127.0.0.1 localhost station\n' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n' >"$root/etc/systemd/network/link.network"
echo 'shared /mnt 9p trans=virtio,ro,msize=512000,noauto 0 0' >"$root/etc/fstab"
systemctl --quiet --root "$root" enable systemd-networkd.service
# Each boot is emulated a dozen times a run, so leave out the units and devices that a station does not use.
systemctl --quiet --root "$root" mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer \
    {e2scrub_reap,getty-static,getty@tty1,serial-getty@ttyAMA0,modprobe@}.service \
    systemd-{logind,networkd-wait-online,network-generator,pstore,binfmt,update-utmp,update-utmp-runlevel}.service \
    {dev-hugepages,sys-kernel-debug,sys-kernel-tracing,sys-kernel-config,sys-fs-fuse-connections}.mount
mkdir -p "$root/etc/systemd/system/systemd-udev-trigger.service.d"
printf '[Service]\nExecStart=\nExecStart=udevadm trigger --action=add -s pci -s virtio -s block\n' \
    >"$root/etc/systemd/system/systemd-udev-trigger.service.d/few.conf"

cp "$root"/boot/vmlinuz-* "$folder/vmlinuz"
cp "$root/boot/initrd" "$folder/initrd"
mke2fs -q -t ext4 -E lazy_itable_init=0,lazy_journal_init=0 -d "$root" "$folder/disk.img" 3G
rm -rf --one-file-system "$root" "$folder/apt.conf"
