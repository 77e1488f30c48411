/* Preloaded into the daemon: writes under $FAULT_FOLDER fail or crawl as the file $FAULT_SWITCH says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first letter of the fault that applies to this file, or 0. */
static char fault(int descriptor) {
    char link[64], path[4096] = "", letter = 0;
    const char *folder = getenv("FAULT_FOLDER");
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder))) return 0;
    int file = open(getenv("FAULT_SWITCH"), O_RDONLY);
    if (file < 0) return 0;
    if (read(file, &letter, 1) < 1) letter = 0;
    close(file);
    return letter;
}

static int refused(int descriptor) {
    char letter = fault(descriptor);
    if (letter == 'f') errno = ENOSPC;
    if (letter == 'r') errno = EROFS;
    return letter == 'f' || letter == 'r';
}

static int synced(const char *name, int descriptor) {
    char letter = fault(descriptor);
    if (letter == 's') usleep(400000);
    if (letter == 'e') return errno = EIO, -1;
    return ((int (*)(int))dlsym(RTLD_NEXT, name))(descriptor);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t at) {
    if (refused(descriptor)) return -1;
    return ((ssize_t (*)(int, const void *, size_t, off64_t))dlsym(RTLD_NEXT, "pwrite64"))(descriptor, data, size, at);
}

ssize_t write(int descriptor, const void *data, size_t size) {
    if (refused(descriptor)) return -1;
    return ((ssize_t (*)(int, const void *, size_t))dlsym(RTLD_NEXT, "write"))(descriptor, data, size);
}

int fsync(int descriptor) { return synced("fsync", descriptor); }
int fdatasync(int descriptor) { return synced("fdatasync", descriptor); }
