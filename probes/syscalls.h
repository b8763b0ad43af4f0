/* Every system call of an observed task is counted here, and those that matter are passed on. */
#pragma once
#include "arch.h"
#include "descriptors.h"
#include "files.h"
#include "shells.h"
#include "steps.h"
#include "streams.h"
#include "traffic.h"

#define CLONE_NEW_ANY 0x7e020000
#define WNOWAIT 0x01000000
#define SOCKETCALLS 20

enum { PROT_WRITE = 2, MAP_SHARED = 1, MAP_ANONYMOUS = 0x20, FICLONE = 0x40049409, FICLONERANGE = 0x4020940d };

static __always_inline int on_transfer(struct thread *thread)
{
	if (!thread)
		return 0;
	struct call *call = &thread->call;

	/* A read of the file that was just opened needs nothing but counting. */
	if (thread->reading.size && call->spec.op == OP_READ && (__u32)ARG(call, fd) == thread->reading.fd) {
		thread->reading.bytes += call->error ? 0 : call->result;
		return 0;
	}
	struct file *file = file_at(ARG(call, fd));
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!inode || call->error == EAGAIN || call->error == EINTR)
		return 0;
	int stream = stream_of(thread, inode);
	__u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;

	if (call->spec.op == OP_READ && (__u64)inode == thread->typing.input)
		on_shell_input(thread);
	if (call->spec.op == OP_WRITE && thread->lineage.is_shell && ARG(call, fd) == 2)
		on_shell_complaint(thread);
	if (stream >= 0)
		on_stream(thread, stream);
	if (stream > 0 && !call->error)
		check_closing(thread);
	if (type == S_IFSOCK)
		return on_socket_transfer(thread, (__u64)file);
	if (call->spec.op != OP_WRITE)
		return 0;
	/* A file that the harness gave as the step's output is not the step's choice. */
	if (call->error ? type == S_IFREG || type == S_IFCHR : type == S_IFREG && stream < 0 && call->result)
		on_file_write(thread, (__u64)file);
	return 0;
}

/* Reports only a process's first refusal, since many try again in a loop. */
SHARED int on_refused_fork(struct thread *thread)
{
	if (!thread)
		return 0;
	struct identity *who = &thread->lineage.who;
	struct seen_key key = {who->sandbox, 0, who->process, .purpose = SEEN_REFUSED_FORK};
	struct header header = header_for(who, KIND_REFUSED_FORK);

	header.error = EAGAIN;
	return is_news(&key, 0) && submit(&header, sizeof(header), MINOR);
}

SHARED int dispatch(struct thread *thread)
{
	struct sandbox *sandbox = thread ? observed(thread->lineage.who.sandbox) : NULL;

	if (!sandbox) {
		if (thread)
			thread->muted = true;
		return 0;
	}
	struct call *call = &thread->call;
	__u32 child = 0;

	switch (call->spec.op) {
	case OP_OPEN:
		on_open(thread);
		return check_descriptors(thread);
	case OP_CHANGE:
		note_change(sandbox);
		return report_named_call(thread, 0, call->error ? MINOR : MAJOR);
	case OP_EXEC:
		return call->error ? report_named_call(thread, 0, MINOR) : 0;
	case OP_STAT:
		return on_stat(thread);
	case OP_FLOCK:
		return report_call(thread, 0, (__u64)file_at(call->args[0]), MINOR);
	case OP_FCNTL:
		on_fcntl(thread);
		return check_descriptors(thread);
	case OP_SYNC:
		return call->error ? on_file_write(thread, (__u64)file_at(call->args[0])) : 0;
	case OP_MMAP:
		if ((__u32)ARG(call, fd) == thread->reading.fd)
			thread->reading.size = 0;
		return (call->args[3] & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED && call->args[2] & PROT_WRITE
			       ? on_unusual_write(thread)
			       : 0;
	case OP_IOCTL:
		return (__u32)call->args[1] == FICLONE || (__u32)call->args[1] == FICLONERANGE
			       ? on_unusual_write(thread)
			       : 0;
	case OP_CONNECT:
	case OP_BIND:
	case OP_LISTEN:
	case OP_ACCEPT:
		on_socket_call(thread);
		thread->dialed.is_set = false;
		return check_descriptors(thread);
	case OP_NEW_FD:
		return check_descriptors(thread);
	case OP_CLONE:
		if (call->error == EAGAIN)
			on_refused_fork(thread);
		return flags_of(call) & CLONE_NEW_ANY ? report_call(thread, flags_of(call), 0, MAJOR) : 0;
	case OP_WAIT:
		return call->result > 0 ? report_call(thread, call->result, 0, MAJOR) : 0;
	case OP_WAITID:
		/* si_pid follows three ints, aligned to a word. */
		bpf_probe_read_user(&child, sizeof(child), (void *)call->args[2] + 8 + word_bytes(thread));
		return !call->error && child && !(call->args[3] & WNOWAIT) ? report_call(thread, child, 0, MAJOR) : 0;
	case OP_KILL:
		return call->error == EPERM && ARG(call, flags) ? report_call(thread, 0, 0, MAJOR) : 0;
	case OP_SIGACTION:
		/* A shell sets this handler anew when Ctrl-C has made it drop a line. */
		if (call->args[0] == SIGINT && call->args[1])
			thread->typing.size = 0;
		return on_sigaction(thread, call->args[0], call->args[1]);
	case OP_SET_ID:
		return check_credentials(&thread->lineage);
	case OP_PRIVILEGED:
		return report_named_call(thread, ARG(call, flags), MAJOR);
	}
	return 0;
}

static __always_inline void load_spec(struct call *call, __u32 id)
{
	call->id = id;
	*(__u64 *)&call->spec = *(const volatile __u64 *)&settings.calls[id & (2 * MAX_SYSCALLS - 1)];
}

/* i386's socketcall(operation, arguments) becomes the call that it stands for. */
SHARED int unpack_socketcall(struct thread *thread)
{
	if (!thread || thread->call.args[0] > SOCKETCALLS)
		return 0;
	struct call *call = &thread->call;
	__u64 packed = call->args[1];

	load_spec(call, MAX_SYSCALLS + EXTRA_CALLS_BASE + call->args[0]);
	for (int i = 0; i < 6; i++) {
		call->args[i] = 0;
		bpf_probe_read_user(&call->args[i], sizeof(__u32), (void *)packed + i * sizeof(__u32));
	}
	return 0;
}

SHARED int report_syscall(struct thread *thread)
{
	struct draft *draft = draft_for(FOR_SYSCALL);

	if (!thread || !draft)
		return 0;
	struct syscall_record *record = begin_call(draft, thread, KIND_SYSCALL, sizeof(*record));

	record->result = thread->call.result;
	record->duration = thread->entered ? bpf_ktime_get_boot_ns() - thread->entered : 0;
	return finish(draft, MINOR);
}

SHARED int on_unknown_call(struct thread *thread)
{
	if (thread)
		report_blindness(&thread->lineage.who, BLIND_ABI, 0);
	return 0;
}

/* The work is done on return: the outcome is known, and a call that seccomp refuses never fires sys_enter. */
SEC("tp_btf/sys_exit")
int on_syscall(__u64 *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = active_thread(task);

	if (!thread)
		return 0;
	struct pt_regs *regs = (void *)ctx[0];
	struct call *call = &thread->call;
	bool is_32_bit = is_32_bit_call(task, regs);
	__s64 result = is_32_bit ? (__s32)ctx[1] : (__s64)ctx[1];
	__u32 first_call = is_32_bit ? MAX_SYSCALLS : 0;
	__u64 number = (__u32)call_number(regs);

	if (number >= MAX_SYSCALLS)
		return (int)number >= 0 && result != -ENOSYS ? on_unknown_call(thread) : 0;
	const volatile struct call_spec *spec = &settings.calls[(first_call + number) & (2 * MAX_SYSCALLS - 1)];
	__u32 error = result < 0 && result >= -MAX_ERRNO ? -result : 0;
	enum op op = spec->op;

	/* A new task returns from its parent's call too. */
	if (op == OP_CLONE && !result)
		return 0;
	count_call(thread, first_call, number, error);
	/* Most calls are only counted. */
	if (!op && !spec->traced)
		return 0;
	load_spec(call, first_call + number);
	call->result = result;
	call->error = error >= ERESTARTSYS ? EINTR : error;
	if (op == OP_CLOSE)
		on_close(thread);
	if (op == OP_CLOSE && !call->spec.traced && !thread->reading.size)
		return 0;

	read_arguments(call->args, regs, is_32_bit);
	call->args[ARG_CWD] = AT_FDCWD;
	if (call->spec.op == OP_SOCKETCALL)
		unpack_socketcall(thread);
	if (call->spec.traced)
		report_syscall(thread);
	thread->entered = 0;
	if (call->spec.op == OP_READ || call->spec.op == OP_WRITE)
		on_transfer(thread);
	else if (op != OP_CLOSE)
		dispatch(thread);
	else if ((__u32)call->args[0] == thread->reading.fd)
		flush_reading(thread);
	return 0;
}

/* Attached only for --syscalls, which wants durations. */
SEC("tp_btf/sys_enter")
int on_syscall_entry(__u64 *ctx)
{
	struct thread *thread = thread_of(bpf_get_current_task_btf());

	if (thread)
		thread->entered = bpf_ktime_get_boot_ns();
	return 0;
}
