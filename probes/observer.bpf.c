/* The built-in probes, as one object. They use BTF tracepoints only, which locked-down kernels still allow. */
#include "control.h"
#include "io_uring.h"
#include "processes.h"
#include "signals.h"
#include "syscalls.h"

/* The kernel lends its tracing helpers only to programs under a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";
