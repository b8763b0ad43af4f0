/* Signals, and the OOM killer's victims. */
#pragma once
#include "arch.h"
#include "emit.h"

enum { SIGHUP = 1, SIGINT, SIGQUIT, SIGKILL = 9, SIGPIPE = 13, SIGCHLD = 17, SIGTSTP = 20, SIGTTIN, SIGTTOU };
enum { SIGURG = 23, SIGXCPU, SIGXFSZ, SIGRTMIN = 32 };

/* Of the signals that the kernel raises, those that end or stop a process. */
#define TELLING_SIGNALS                                                                                                \
	(1 << SIGHUP | 1 << SIGINT | 1 << SIGQUIT | 1 << SIGKILL | 1 << SIGPIPE | 1 << SIGTSTP | 1 << SIGTTIN |        \
	 1 << SIGTTOU | 1 << SIGXCPU | 1 << SIGXFSZ)

#define SEND_SIG_PRIV 1

/*
 * Whether the current task is in kill() or the like. The siginfo cannot tell: a sender may forge its code, and newer
 * kernels give kill() none.
 */
static __always_inline bool is_in_kill_call(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	__u32 number = call_number(regs);
	__u64 id = number + (is_32_bit_call(task, regs) ? MAX_SYSCALLS : 0);

	barrier_var(id);
	return number < MAX_SYSCALLS && settings.calls[id & (2 * MAX_SYSCALLS - 1)].op == OP_KILL;
}

/* Refused signals never get here: OP_KILL reports them. A process outside the sandbox is recorded only as "outside". */
SEC("tp_btf/signal_generate")
int on_signal(__u64 *ctx)
{
	__u32 signal = ctx[0];

	if (signal == SIGCHLD)
		return 0;
	struct process *sender = process_of(bpf_get_current_task_btf()), *target = process_of((void *)ctx[2]);

	/* Without the barrier clang tests `sender | target`, and older verifiers refuse arithmetic on two pointers. */
	bool is_observed = sender;

	barrier_var(is_observed);
	if (!is_observed && !target)
		return 0;
	bool is_explicit = plain_argument(ctx, 1) != SEND_SIG_PRIV && is_in_kill_call();

	if (!is_explicit && (signal >= SIGRTMIN || !(TELLING_SIGNALS >> signal & 1)))
		return 0;
	if (!is_explicit)
		sender = NULL;
	bool inside = sender && target && sender->who.sandbox == target->who.sandbox;

	/* Go and glibc steer their own threads with these. */
	if (inside && sender->who.process == target->who.process && (signal == SIGURG || signal >= SIGRTMIN))
		return 0;
	if (sender)
		EMIT(&sender->who, KIND_SIGNAL, MAJOR, signal_record, signal, inside ? target->who.process : 0, true,
		     0);
	if (target && !inside) {
		struct identity nobody = {.sandbox = target->who.sandbox};

		EMIT(&nobody, KIND_SIGNAL, MAJOR, signal_record, signal, target->who.process, is_explicit, 0);
	}
	return 0;
}

SEC("tp_btf/mark_victim")
int on_oom_kill(__u64 *ctx)
{
	/* A pid until Linux 6.9, then a task. */
	__u64 victim = plain_argument(ctx, 0);
	__u32 tgid = victim >> 32 ? (__u64)BPF_CORE_READ((struct task_struct *)victim, tgid) : victim;
	struct process *process = bpf_map_lookup_elem(&processes, &tgid);

	if (process) {
		struct header header = header_for(&process->who, KIND_OOM);

		submit(&header, sizeof(header), MAJOR);
	}
	return 0;
}
