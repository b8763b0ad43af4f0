/*
 * Which program an exec runs. For a program of another architecture, binfmt_misc loads an emulator such as qemu-user
 * or Rosetta, and puts the emulator's name and the program's path before the arguments. A handler's flags change that:
 *
 *   P     keeps the caller's argv[0] after that path. Otherwise the path takes its place.
 *   O, C  leave the program open on a descriptor.
 *   F     uses an emulator that was opened when the handler was registered, so from outside the container.
 */
#pragma once
#include "credentials.h"
#include "names.h"
#include "runtimes.h"

#define BINPRM_FLAGS_PRESERVE_ARGV0 (1 << 3)
#define BINPRM_FLAGS_TRANSPARENT_INTERP (1 << 4) /* flag T of Linux 7.3, which adds no arguments */
#define MAX_USER_NAMESPACES 33

/* Since Linux 6.7 a user namespace can have its own handlers, with which an agent could pose as any program. */
static __always_inline bool has_own_handlers(struct task_struct *task, struct sandbox *sandbox)
{
	struct user_namespace *namespace = BPF_CORE_READ(task, cred, user_ns);

	if (!bpf_core_field_exists(namespace->binfmt_misc))
		return false;
	for (int i = 0; i < MAX_USER_NAMESPACES && is_own_user_namespace(namespace, sandbox); i++) {
		if (BPF_CORE_READ(namespace, binfmt_misc))
			return true;
		namespace = BPF_CORE_READ(namespace, parent);
	}
	return false;
}

/* For an exec that loaded an interpreter. A handler with no flags leaves the same traces as #!, but for its name. */
SHARED int is_emulated(struct sandbox *sandbox, __u64 exec_address)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct linux_binprm *exec = (void *)exec_address;
	struct file *interpreter = BPF_CORE_READ(exec, file);
	struct mount *mount = MOUNT_OF(BPF_CORE_READ(interpreter, f_path.mnt));
	__u32 flags = BPF_CORE_READ(exec, interp_flags);
	char name[8] = {};

	if (!sandbox || flags & BINPRM_FLAGS_TRANSPARENT_INTERP || has_own_handlers(task, sandbox))
		return false;
	if (flags & BINPRM_FLAGS_PRESERVE_ARGV0 || BPF_CORE_READ_BITFIELD_PROBED(exec, have_execfd))
		return true;
	if (is_foreign(mount, sandbox) && BPF_CORE_READ(mount, mnt_ns) != mount_namespace_of(task))
		return true;
	bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(interpreter, f_path.dentry, d_name.name));
	return matches(name, "qemu-", sizeof("qemu-") - 1);
}

/* One letter of the program's path, in draft->rest, against the name that the caller gave, in draft->path. */
static long compare_names(__u32 index, struct draft **context)
{
	struct draft *draft = *context;
	__u64 at = index & (PATH_MAX - 1);
	char letter = draft->rest[at];

	if (letter != draft->path[at])
		draft->program.is_script = true;
	if (letter == '/')
		draft->program.base_name = draft->program.path + at + 1;
	return !letter;
}

/* Returns the address of the next argument, and leaves this one in draft->rest. */
static __always_inline __u64 take_argument(struct draft *draft, __u64 address)
{
	long size = bpf_probe_read_user_str(draft->rest, PATH_MAX, (void *)address);

	if (size <= 0)
		draft->rest[0] = 0;
	return address + (size > 0 ? size : 1);
}

/* Fills draft->program. It uses the rest of the draft as scratch, so it must come before a record is begun. */
SHARED int find_program(struct draft *draft, struct sandbox *sandbox, __u64 exec_address)
{
	struct linux_binprm *exec = (void *)exec_address;
	const char *filename = BPF_CORE_READ(exec, filename);
	struct draft *context = draft;

	if (!draft)
		return 0;
	struct program *program = &draft->program;

	*program = (struct program){.file = (__u64)BPF_CORE_READ(exec, file),
				    .arguments = bpf_get_current_task_btf()->mm->arg_start,
				    .is_script = BPF_CORE_READ(exec, interp) != filename};
	if (!program->is_script || !is_emulated(sandbox, exec_address))
		return 0;
	program->file =
		BPF_CORE_READ_BITFIELD_PROBED(exec, have_execfd) ? (__u64)file_at(BPF_CORE_READ(exec, execfd)) : 0;
	program->arguments = program->path = program->base_name = take_argument(draft, program->arguments);
	program->added_arguments = 1;

	__u64 after_path = take_argument(draft, program->path);

	if (BPF_CORE_READ(exec, interp_flags) & BINPRM_FLAGS_PRESERVE_ARGV0) {
		program->arguments = after_path;
		program->added_arguments = 2;
	}
	/* If the emulator got another path than the caller gave, that is the interpreter of the caller's script. */
	program->is_script = false;
	bpf_probe_read_kernel_str(draft->path, PATH_MAX, filename);
	bpf_loop(PATH_MAX, compare_names, &context, 0);
	return 0;
}
