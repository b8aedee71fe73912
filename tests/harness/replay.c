/* Repeats the calls that recording.py saved in the current folder, with every buffer against a guard page at one end
 * and then the other. It needs no Python, so it is quick enough for an emulator. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { PAGE = 4096, CACHE_LINE = 64, FILLER = 0xA5, MAX_PORTS = 64 };

typedef int32_t Kernel(const void *descriptor, uint8_t **buffers, uint8_t *scratch, const void *host);

typedef struct {
    uint8_t *bytes;
    size_t size;
} Span;

typedef struct {
    Span actual, expected;
    size_t item_bytes, greatest_number;
} Port;

static void require(int holds, const char *failure, const char *name) {
    if (holds) return;
    printf("%s: %s\n", name, failure);
    exit(1);
}

static Span guarded(size_t size, int at_end) {
    size_t usable = (size / PAGE + 1) * PAGE;
    uint8_t *whole = mmap(NULL, usable + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(whole != MAP_FAILED && !mprotect(whole + PAGE, usable, PROT_READ | PROT_WRITE), "no memory", "mmap");
    return (Span){memset(whole + PAGE + (at_end ? usable - size : 0), FILLER, size), size};
}

static Span read_file(const char *name, int at_end) {
    FILE *file = fopen(name, "rb");
    require(file && !fseek(file, 0, SEEK_END), "cannot open", name);
    Span span = guarded(ftell(file), at_end);
    rewind(file);
    require(fread(span.bytes, 1, span.size, file) == span.size, "cannot read", name);
    fclose(file);
    return span;
}

static int is_nan(const Port *port, const uint8_t *item) {
    uint64_t bits = 0, sign = 1ull << (8 * port->item_bytes - 1);
    memcpy(&bits, item, port->item_bytes);
    return port->greatest_number && (bits & ~sign) > port->greatest_number;
}

static int agrees(const Port *port) {
    if (!memcmp(port->actual.bytes, port->expected.bytes, port->actual.size)) return 1;
    for (size_t at = 0; at < port->actual.size; at += port->item_bytes) {
        const uint8_t *actual = port->actual.bytes + at, *expected = port->expected.bytes + at;
        if (memcmp(actual, expected, port->item_bytes) && !(is_nan(port, actual) && is_nan(port, expected))) return 0;
    }
    return 1;
}

static void replay(const char *call, int at_end) {
    char operation[64], library[64], role[64], name[64];
    FILE *file = fopen(call, "r");
    require(file && fscanf(file, "%63s %63s %63s", operation, library, name) == 3, "cannot read", call);
    void *code = dlopen(library, RTLD_NOW);
    require(code != NULL, "cannot load", library);
    uint8_t *descriptor = read_file(name, 0).bytes, *scratch = NULL, *buffers[MAX_PORTS];
    Port ports[MAX_PORTS];
    size_t count = 0, number;
    while (fscanf(file, "%63s %zu", role, &number) == 2) {
        if (!strcmp(role, "scratch")) {
            scratch = guarded((number + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE, at_end).bytes;
            continue;
        }
        require(fscanf(file, "%63s", name) == 1 && count < MAX_PORTS, "cannot read", call);
        Span saved = read_file(name, at_end);
        if (!strcmp(role, "table")) {
            memcpy(descriptor + number, &saved.bytes, sizeof saved.bytes);
            continue;
        }
        Port *port = &ports[count];
        require(fscanf(file, "%zu %zu", &port->item_bytes, &port->greatest_number) == 2, "cannot read", call);
        port->expected = saved;
        port->actual = strcmp(role, "input") ? guarded(saved.size, at_end) : read_file(name, at_end);
        buffers[count++] = port->actual.bytes + number;
    }
    Kernel *kernel;
    *(void **)&kernel = dlsym(code, "lanewise_kernel");
    require(!kernel(descriptor, buffers, scratch, NULL), "failed", operation);
    for (size_t k = 0; k < count; k++) require(agrees(&ports[k]), "other bits", operation);
}

static void report_crash(int number, siginfo_t *fault, void *context) {
    char *instruction = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    Dl_info place = {.dli_fname = "?"};
    dladdr(instruction, &place);
    size_t offset = instruction - (char *)place.dli_fbase;
    printf("signal %d at %s+%#zx, address %p\n", number, place.dli_fname, offset, fault->si_addr);
    _exit(1);
}

int main(void) {
    struct sigaction crash = {.sa_sigaction = report_crash, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &crash, NULL);
    sigaction(SIGILL, &crash, NULL);
    glob_t calls;
    size_t failed = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    require(!glob("calls/*", 0, NULL, &calls), "nothing is recorded", "calls");
    for (size_t k = 0; k < calls.gl_pathc; k++) {
        int status = 1;
        pid_t child = fork();
        if (!child) {
            replay(calls.gl_pathv[k], 0);
            replay(calls.gl_pathv[k], 1);
            _exit(0);
        }
        waitpid(child, &status, 0);
        if (status) printf("FAILED %s\n", calls.gl_pathv[k]), failed++;
    }
    printf("%zu passed, %zu failed\n", calls.gl_pathc - failed, failed);
    /* As a machine's only program, its end is the end of the serial port too. */
    tcdrain(STDOUT_FILENO);
    return failed != 0;
}
