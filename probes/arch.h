/* Where each architecture keeps a system call's number and arguments once it has returned. */
#pragma once
#include "kernel.h"

#if defined(__TARGET_ARCH_x86)

#define TS_COMPAT 2

/* Also true for `int $0x80` in a 64-bit program. */
static __always_inline bool is_32_bit_call(struct task_struct *task, struct pt_regs *regs)
{
	return task->thread_info.status & TS_COMPAT;
}

static __always_inline int call_number(struct pt_regs *regs)
{
	return regs->orig_ax;
}

static __always_inline void read_arguments(__u64 *args, struct pt_regs *regs, bool is_32_bit)
{
	if (is_32_bit) {
		args[0] = (__u32)regs->bx;
		args[1] = (__u32)regs->cx;
		args[2] = (__u32)regs->dx;
		args[3] = (__u32)regs->si;
		args[4] = (__u32)regs->di;
		args[5] = (__u32)regs->bp;
		return;
	}
	args[0] = regs->di;
	args[1] = regs->si;
	args[2] = regs->dx;
	args[3] = regs->r10;
	args[4] = regs->r8;
	args[5] = regs->r9;
}

#else

#define TIF_32BIT 22

enum { EXECVE_64 = 221, EXECVEAT_64 = 281, EXECVE_32 = 11, EXECVEAT_32 = 387 };

/*
 * An exec returns with the number that the old program used, but the flag already describes the new program. It is the
 * only call that clears the first argument and both registers in which a program can pass the number.
 */
static __always_inline bool is_32_bit_call(struct task_struct *task, struct pt_regs *regs)
{
	if (!(regs->orig_x0 | regs->regs[7] | regs->regs[8])) {
		if (regs->syscallno == EXECVE_64 || regs->syscallno == EXECVEAT_64)
			return false;
		if (regs->syscallno == EXECVE_32 || regs->syscallno == EXECVEAT_32)
			return true;
	}
	return task->thread_info.flags >> TIF_32BIT & 1;
}

#define ARM_NR_LAST (ARM_NR_BASE + 6)

/* Renumbers ARM's private calls, such as set_tls, to fit the table. Beyond those the kernel has no call to run. */
static __always_inline int call_number(struct pt_regs *regs)
{
	int number = regs->syscallno;

	if (number >= ARM_NR_BASE && is_32_bit_call(bpf_get_current_task_btf(), regs))
		number = number <= ARM_NR_LAST ? number - ARM_NR_BASE + EXTRA_CALLS_BASE : -1;
	/* Otherwise clang drops the caller's check of the range, which the verifier cannot work out for itself. */
	barrier_var(number);
	return number;
}

static __always_inline void read_arguments(__u64 *args, struct pt_regs *regs, bool is_32_bit)
{
	__u64 mask = is_32_bit ? ~0U : ~0ULL;

	args[0] = regs->orig_x0 & mask; /* x0 now holds the result */
	args[1] = regs->regs[1] & mask;
	args[2] = regs->regs[2] & mask;
	args[3] = regs->regs[3] & mask;
	args[4] = regs->regs[4] & mask;
	args[5] = regs->regs[5] & mask;
}

#endif
