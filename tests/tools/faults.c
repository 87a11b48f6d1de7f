/* An LD_PRELOAD library that injects a fault into the n-th call of a C library function.
 *
 * FAULT_CALL is open, read, write or copy, and FAULT_INDEX is n, from 1. Only calls on regular files below
 * the working directory count. The call fails with EIO, unless FAULT_COMMAND is set: that shell command then
 * runs before it. With FAULT_CALL=pthread_create or fork, every call fails. With FAULT_CALL=child_read, only
 * the reads of forked children count. The file fault.injected records that a fault has occurred. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool is_child;

static bool is_selected(const char *call)
{
    const char *selected = getenv("FAULT_CALL");
    return selected && strcmp(selected, call) == 0;
}

static bool is_test_file(const char *path)
{
    char resolved[PATH_MAX], directory[PATH_MAX];
    struct stat status;
    return realpath(path, resolved) && getcwd(directory, sizeof directory) &&
           strncmp(resolved, directory, strlen(directory)) == 0 && stat(resolved, &status) == 0 &&
           S_ISREG(status.st_mode);
}

static bool should_fail(const char *call, const char *path)
{
    static long call_count;
    if (is_child && strcmp(call, "read") == 0)
        call = "child_read";
    if (!is_selected(call) || !is_test_file(path) ||
        __atomic_add_fetch(&call_count, 1, __ATOMIC_RELAXED) != atol(getenv("FAULT_INDEX")))
        return false;
    close(creat("fault.injected", 0600));
    const char *command = getenv("FAULT_COMMAND");
    if (command) {
        unsetenv("LD_PRELOAD");
        return system(command) != 0;
    }
    errno = EIO;
    return true;
}

static bool should_fail_on_descriptor(const char *call, int descriptor)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return should_fail(call, path);
}

#define DEFINE_OPEN(name)                                                                                    \
    int name(const char *path, int flags, ...)                                                               \
    {                                                                                                        \
        va_list arguments;                                                                                   \
        va_start(arguments, flags);                                                                          \
        int mode = va_arg(arguments, int);                                                                   \
        va_end(arguments);                                                                                   \
        return should_fail("open", path) ? -1 : NEXT(name)(path, flags, mode);                               \
    }

#define DEFINE_TRANSFER(name, call, buffer_type)                                                             \
    ssize_t name(int descriptor, buffer_type buffer, size_t size)                                            \
    {                                                                                                        \
        return should_fail_on_descriptor(call, descriptor) ? -1 : NEXT(name)(descriptor, buffer, size);      \
    }

#define DEFINE_POSITIONED_TRANSFER(name, call, buffer_type)                                                  \
    ssize_t name(int descriptor, buffer_type buffer, size_t size, off_t offset)                              \
    {                                                                                                        \
        return should_fail_on_descriptor(call, descriptor) ? -1                                              \
                                                           : NEXT(name)(descriptor, buffer, size, offset);   \
    }

DEFINE_OPEN(open)
DEFINE_OPEN(open64)
DEFINE_TRANSFER(read, "read", void *)
DEFINE_TRANSFER(write, "write", const void *)
DEFINE_POSITIONED_TRANSFER(pread, "read", void *)
DEFINE_POSITIONED_TRANSFER(pread64, "read", void *)
DEFINE_POSITIONED_TRANSFER(pwrite, "write", const void *)
DEFINE_POSITIONED_TRANSFER(pwrite64, "write", const void *)

/* Copies at most 4096 bytes in one call, so that a fault can occur in the middle of a file. */
ssize_t copy_file_range(int source, off64_t *source_offset, int target, off64_t *target_offset, size_t size,
                        unsigned flags)
{
    if (should_fail_on_descriptor("copy", target))
        return -1;
    return NEXT(copy_file_range)(source, source_offset, target, target_offset, size < 4096 ? size : 4096,
                                 flags);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument)
{
    if (!is_selected("pthread_create"))
        return NEXT(pthread_create)(thread, attributes, start, argument);
    close(creat("fault.injected", 0600));
    return EAGAIN;
}

pid_t fork(void)
{
    if (is_selected("fork")) {
        close(creat("fault.injected", 0600));
        errno = EAGAIN;
        return -1;
    }
    pid_t id = NEXT(fork)();
    is_child |= id == 0;
    return id;
}
